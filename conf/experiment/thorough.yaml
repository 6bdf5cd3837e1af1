# @package _global_
# More trials, and on large data more rows.
tune:
  trials: 48
  effort: 5
explain:
  rows: 500
