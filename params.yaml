# Composed from conf/, and again whenever that changes. Its hash then: d80d725b404e6735
task: auto
seed: 0
out: null
until: null
data:
  name: wine
  path: null
  target: null
  test_path: null
  group: null
  time: null
  weight: null
  drop: []
  keep: []
  kinds: null
  positive: null
  relabel: null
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
  folds: 5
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
  monotone: null
  refit: false
tune:
  strategy: guided
  metric: auto
  trials: null
  C: []
  gamma: []
  epsilon: []
  nu: []
  select: best
  recall_of: null
  max_loss: 0.02
  effort: 1.0
decision:
  cost: null
  precision: null
  recall: null
  rate: null
evaluate:
  nested: false
  by: []
  latency_ms: 200.0
explain:
  rows: 200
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
