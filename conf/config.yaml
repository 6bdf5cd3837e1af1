# Every setting, with its default. Override one with key=value, or edit your copy.
defaults:
  - _self_
  - data: wine # breast_cancer, diabetes, digits, iris, rare_tumors, rings, wine
  - tune: guided # grid, guided, random, tpe
  - compute: threads # dask, threads
  - experiment: null # auditable, imbalanced, quick, thorough

task: auto # The task: classification, regression, anomaly, or auto (regression if continuous).
seed: 0 # The random seed for all stages.
out: null # The run directory. By default, a new one under outputs/.
until: null # The last stage to run: split, scale, tune, evaluate or explain.

data:
  path: null # The training data file.
  target: null # The target column: a name, an index (-1 is the last), or a list of one-hot columns.
  test_path: null # A separate test file, used instead of a train/test split.
  group: null # The group column, such as a patient ID. A group is never divided by a split.
  time: null # The date or numeric column for a time-ordered split. It is not used as a feature.
  weight: null # A column of non-negative sample weights. It is not used as a feature.
  drop: [] # Columns to exclude from the features.
  keep: [] # Columns to keep as features although they look like identifiers or target leakage.
  kinds: null # Column types, as in {zip: category}: numeric, category, date, text or sequence.
  positive: null # The positive class of a binary target, or the anomalies' label. By default, the minority.
  relabel: null # Renames or merges classes, as in {old: new}.
  drop_classes: [] # Classes whose rows are excluded.
  many_classes: false # Accept a target with so many distinct values that it looks continuous.
  missing: [] # Additional markers of a missing value in the features, such as -9999.
  encoding: utf-8 # The text encoding of the data files, such as utf-8, gbk or cp1252.
  separator: null # The field delimiter of a text file. By default, detected.
  sheet: null # The name or index of the Excel sheet to read.
  header: null # Whether the first row is a header: true or false. By default, detected.
  decimal: null # The decimal separator, point or comma. Required if 1,234 is ambiguous.
  day_first: null # Whether the day precedes the month: true or false. Required if 01/02/2024 is ambiguous.

split:
  test_size: 0.2 # The fraction of rows in the test set. With 0, nested cross-validation gives the score.
  folds: 5 # The number of cross-validation folds.
  order: auto # The split order: auto, random, or time (by data.time, or else by row order).
  copies: auto # Duplicate rows: together (on one side of every split), apart (split freely), or auto.

scale:
  method: auto # Feature scaling: auto, weighted (metric learning), standard, minmax, quantile or none.
  pca: null # The number of PCA components or, below 1, the fraction of variance to keep.
  select: null # The number of columns that feature selection keeps in each fold. By default, all.
  kmer: 4 # The k-mer length for sequence columns.

model:
  kernel: auto # The kernel: auto (cross-validated; rbf under tune=grid), rbf, laplace, linear or poly.
  degree: [2, 3, 4] # The degrees to search for the polynomial kernel.
  coef0: [1.0, 0.0] # The constant terms to search for the polynomial kernel.
  loss: auto # auto (squared, except under tune=grid), (squared_)hinge or (squared_)epsilon_insensitive.
  multiclass: auto # The multiclass strategy: auto (cross-validated), ovo (one-vs-one) or ovr (one-vs-rest).
  class_weight: auto # Class weights: auto (depends on the metric), none, balanced, or {class: weight}.
  smote: false # Oversample the minority classes with SMOTE, inside each fold.
  solver: auto # The solver: auto (compared by validation on large data), exact, nystroem or linear.
  coverage: 0.9 # The nominal coverage of a regression's prediction intervals.
  monotone: null # Monotone constraints on numeric columns, as in {debt: increasing, income: decreasing}.
  refit: false # After evaluation, refit the final model on the training and test rows.

tune:
  metric: auto # The search metric, such as balanced_accuracy, f1_macro, roc_auc, rmse, mae or r2.
  trials: null # The number of sampled trials. By default, 50 for tpe and random, and 12 for guided.
  C: [] # The values of C for tune=grid. By default, a range derived from the data.
  gamma: [] # The values of gamma for tune=grid. By default, a range derived from the data.
  epsilon: [] # The values of epsilon for a regression's tune=grid, in the target's units.
  nu: [] # The values of nu for anomaly detection's tune=grid.
  select: best # The selection rule: best, simplest (within one standard error of the best), or recall.
  recall_of: null # The class for tune.select=recall. By default, the one with the lowest recall.
  max_loss: 0.02 # The largest decrease in score that tune.select=recall accepts.
  effort: 1.0 # Multiplies the compute budget. On large data, more is slower and more accurate.

decision:
  cost: null # The misclassification cost of each class, as in {fraud: 8}. Other classes cost 1.
  precision: null # The minimum precision that the decision threshold must reach. Binary targets only.
  recall: null # The minimum recall that the decision threshold must reach. Binary targets only.
  rate: null # The fraction of rows to predict as positive; for anomalies, of normal rows (default 0.01).

evaluate:
  nested: false # Also run nested cross-validation, which repeats the search in each fold.
  by: [] # Columns that define subgroups for the test metrics. Dropped columns are allowed.
  latency_ms: 200.0 # The latency limit for predicting one row, in milliseconds.

explain:
  rows: 200 # The maximum number of support vectors for which SHAP values are computed.

compute:
  jobs: null # The number of parallel fits. By default, the number of cores.
  memory_gb: 4.0 # The memory limit in GB for caches and working copies of all jobs, excluding the data.
  address: null # The scheduler for compute=dask, as tcp://host:port. By default, a local cluster.
  resume: true # Reuse the completed trials of an identical search.

tracking:
  experiment: svm-pipeline # The MLflow experiment. MLFLOW_EXPERIMENT_NAME replaces this default.
  register: null # The name under which to register the model in the MLflow Model Registry.
  alias: null # The alias to assign to the registered model version.
