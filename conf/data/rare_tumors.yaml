# @package _global_
task: anomaly
data:
  name: rare_tumors
