# The stages of `python -m pipeline`, chained. Their run folder is results/.
# results/inputs holds a stamp for each stage: its code, its settings, the libraries, the data's hash.
stages:
  configure:
    desc: Compose params.yaml again if conf/ has changed, and write the stamps.
    cmd: python -m pipeline stage configure
    always_changed: true
    outs: [results/inputs]
  split:
    cmd: python -m pipeline stage split
    params: [task, seed, data, split, evaluate.by]
    deps: [results/inputs/split.json]
    outs: [results/split]
  scale:
    cmd: python -m pipeline stage scale
    params: [scale, model.kernel, model.solver]
    deps: [results/inputs/scale.json, results/split]
    outs: [results/scale]
  tune:
    cmd: python -m pipeline stage tune
    params: [task, seed, scale, model, tune, decision, compute.memory_gb]
    deps: [results/inputs/tune.json, results/split, results/scale]
    outs: [results/tune, results/cv.json]
  evaluate:
    cmd: python -m pipeline stage evaluate
    params: [task, seed, data, split, scale, model, tune, decision, evaluate, compute.memory_gb]
    deps: [results/inputs/evaluate.json, results/split, results/scale, results/tune]
    outs: [results/evaluate]
  explain:
    cmd: python -m pipeline stage explain
    params: [task, seed, tune.effort, explain]
    deps: [results/inputs/explain.json, results/split, results/evaluate]
    outs: [results/explain]
  report:
    cmd: python -m pipeline stage report
    params: [task, seed, data, split, scale, model, tune, decision, evaluate, explain, compute.memory_gb, tracking]
    deps: [results/inputs, results/split, results/tune, results/evaluate, results/explain]
    outs: [results/report, results/params.yaml, results/manifest.json]
  publish:
    desc: Log the result to MLflow, unless it is there already.
    cmd: python -m pipeline publish run=results
    always_changed: true
    deps: [results/report]

metrics:
  - results/cv.json # Choose by this. The next is from the test rows.
  - results/evaluate/metrics.json

plots:
  - results/tune/trials.csv: { template: scatter, x: number, y: score }
  - results/evaluate/learning_curve.csv: { x: rows, y: [train_mean, validation_mean] }
  - results/evaluate/predictions.csv: { template: confusion, x: label, y: prediction }
  - results/report/heatmap.png
