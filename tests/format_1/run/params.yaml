seed: 0
out: null
until: null
data:
  name: wine
  path: table.csv
  target: y
  test_path: null
  group: null
  drop: []
  keep: []
  kinds: {}
  positive: null
  relabel: {}
  drop_classes: []
  many_classes: false
  missing: []
  encoding: utf-8
  sheet: null
  header: null
  decimal: null
  day_first: null
split:
  test_size: 0.2
  folds: 2
  copies: auto
scale:
  method: standard
  pca: null
  kmer: 4
model:
  kernel: rbf
  degree:
  - 2
  - 3
  - 4
  coef0:
  - 1.0
  - 0.0
  multiclass: ovo
  class_weight: auto
  smote: false
  solver: auto
tune:
  strategy: grid
  metric: balanced_accuracy
  trials: null
  C:
  - 1.0
  - 4.0
  gamma:
  - 0.1
  select: best
  recall_of: null
  max_loss: 0.02
  effort: 1.0
evaluate:
  nested: false
  latency_ms: 200.0
explain:
  rows: 12
compute:
  backend: threads
  jobs: null
  memory_gb: 4.0
  address: null
  resume: true
tracking:
  experiment: svm-pipeline
  register: null
  alias: null
