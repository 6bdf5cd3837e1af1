task: anomaly
seed: 0
out: null
until: explain
data:
  name: wine
  path: table.csv
  target: null
  test_path: null
  group: null
  time: null
  weight: null
  drop:
  - y
  keep: []
  kinds: {}
  positive: null
  relabel: {}
  drop_classes: []
  many_classes: false
  missing: []
  encoding: utf-8
  separator: null
  sheet: null
  header: null
  decimal: null
  day_first: null
split:
  test_size: 0.2
  folds: 3
  order: auto
  copies: auto
scale:
  method: auto
  pca: null
  select: null
  kmer: 4
model:
  kernel: auto
  degree:
  - 2
  - 3
  - 4
  coef0:
  - 1.0
  - 0.0
  loss: auto
  multiclass: auto
  class_weight: auto
  smote: false
  solver: auto
  coverage: 0.9
  monotone: {}
  refit: false
tune:
  strategy: tpe
  metric: auto
  trials: 4
  C: []
  gamma: []
  epsilon: []
  nu: []
  select: best
  recall_of: null
  max_loss: 0.02
  effort: 1.0
decision:
  cost: {}
  precision: null
  recall: null
  rate: null
evaluate:
  nested: false
  by: []
  latency_ms: 200.0
explain:
  rows: 5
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
