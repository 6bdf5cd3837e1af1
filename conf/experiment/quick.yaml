# @package _global_
# A first look.
split:
  folds: 3
tune:
  trials: 0
  effort: 0.2
explain:
  rows: 50
