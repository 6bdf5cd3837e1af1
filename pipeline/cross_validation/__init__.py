"""The one cross-validation executor: from folds to fits to scores, on threads or Dask."""
