# Optuna's tree-structured Parzen estimator.
strategy: tpe
