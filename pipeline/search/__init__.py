"""Hyperparameter search: strategies, compute budgets and the selection of the best trial."""
