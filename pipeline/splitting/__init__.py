"""Train/test splits and cross-validation folds, with the detection of dependent rows."""
