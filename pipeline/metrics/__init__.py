"""The metric registry, and the scores, curves and confidence intervals of predictions."""
