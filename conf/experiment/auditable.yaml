# @package _global_
# A linear model, whose weights can be read in the columns' own units.
scale:
  method: standard
model:
  kernel: linear
tune:
  select: simplest
