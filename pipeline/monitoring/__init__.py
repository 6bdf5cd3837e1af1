"""Detection of data drift and performance loss, relative to the training and test data."""
