# DVC does not follow imports, so each stage lists its modules; tests/test_dependencies.py checks
# the lists. Raw data is reached through the manifests, since DVC does not see through links.
stages:
  demo:
    cmd: python -m stages.demo
    deps:
      - stages/demo.py
      - hvna/attention.py
      - hvna/core
      - hvna/datasets/demo
    params:
      - studies/demo.yaml: [demo]
    outs:
      # Only this stamp is DVC's. The data beside it is raw data like any study's: edits count.
      - data/raw/demo/generated.json:
          cache: false

  inputs:
    cmd: python -m stages.inputs
    always_changed: true
    deps:
      - data/raw/demo/generated.json
    outs:
      - data/manifests

  questions:
    cmd: python -m stages.questions
    deps:
      - stages/questions.py
      - hvna/attention.py
      - hvna/core
      - hvna/datasets
      - hvna/features
      - data/manifests/questions.json
      - data/manifests/features.json
      - data/manifests/images.json
    params:
      - studies/${study}.yaml: [questions, features.format]
    outs:
      - data/questions.parquet
      - data/images.parquet

  gaze:
    cmd: python -m stages.gaze
    deps:
      - stages/gaze.py
      - hvna/core
      - hvna/datasets/images.py
      - hvna/datasets/questions.py
      - hvna/datasets/spreadsheet.py
      - hvna/gaze
      - hvna/maps
      - data/manifests/gaze.json
      - data/questions.parquet
      - data/images.parquet
    params:
      - remap.size
      - studies/${study}.yaml: [gaze]
    outs:
      - data/gaze
      - data/gaze_questions.parquet

  convert:
    cmd: python -m stages.convert
    deps:
      - stages/convert.py
      - hvna/attention.py
      - hvna/core
      - hvna/features
      - hvna/models/names.py
      - data/manifests/features.json
    params:
      - model
      - studies/${study}.yaml: [model, features]
    outs:
      - data/features

  train:
    cmd: python -m stages.train
    deps:
      - stages/train.py
      - hvna/attention.py
      - hvna/core
      - hvna/datasets/questions.py
      - hvna/features/store.py
      - hvna/metrics/accuracy.py
      - hvna/models
      - hvna/training
      - data/manifests/model.json
      - data/questions.parquet
      - data/features
    params:
      - seed
      - model
      - studies/${study}.yaml: [model, mcan, train]
    outs:
      - data/model
    plots:
      - reports/training.csv:
          cache: false
          x: epoch
          y: loss

  extract:
    cmd: python -m stages.extract
    deps:
      - stages/extract.py
      - hvna/attention.py
      - hvna/core
      - hvna/datasets/images.py
      - hvna/datasets/questions.py
      - hvna/features/store.py
      - hvna/models
      - data/manifests/images.json
      - data/manifests/model.json
      - data/questions.parquet
      - data/images.parquet
      - data/gaze_questions.parquet
      - data/features
      - data/model
    params:
      - extract
    outs:
      - data/attention.parquet
      - data/predictions.parquet

  remap:
    cmd: python -m stages.remap
    deps:
      - stages/remap.py
      - hvna/attention.py
      - hvna/core
      - hvna/maps
      - data/attention.parquet
    params:
      - remap
    outs:
      - data/remapped.npz

  resize:
    cmd: python -m stages.resize
    deps:
      - stages/resize.py
      - hvna/core
      - hvna/maps
      - data/remapped.npz
      - data/gaze
    params:
      - resize
    outs:
      - data/resized

  score:
    cmd: python -m stages.score
    deps:
      - stages/score.py
      - hvna/core
      - hvna/datasets/questions.py
      - hvna/maps/store.py
      - hvna/metrics
      - hvna/report/results.py
      - data/questions.parquet
      - data/predictions.parquet
      - data/resized
    params:
      - study
    outs:
      - reports/scores.parquet
      - reports/run.json
    metrics:
      - reports/metrics.json:
          cache: false
