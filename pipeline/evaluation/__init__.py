"""The final fit, its holdout metrics, and the comparisons and analyses of the best trial."""
