"""Readers for each file format. Each yields the file as batches of `RawTable`."""
