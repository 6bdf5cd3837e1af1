# @package _global_
# For a rare class that must be found.
tune:
  metric: f1_macro
  select: recall
