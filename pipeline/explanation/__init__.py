"""SHAP values, feature importance, support vector clusters and the decision boundary."""
