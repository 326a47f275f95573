# The first stages run every time, and write what DVC cannot see by itself:
#   data/code       hashes of the modules that each stage imports
#   data/manifests  hashes of the raw data, through links
#   data/settings   each stage's own settings, which are all that it gets
stages:
  code:
    cmd: python -m stages.code
    always_changed: true
    outs:
      - data/code

  demo:
    cmd: python -m stages.demo
    deps:
      - data/code/demo.json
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
    params:
      - params.yaml:
      - studies/${study}.yaml:
    outs:
      # Kept, for a colleague who has pulled the results without the raw data.
      - data/manifests:
          persist: true
      - data/settings

  questions:
    cmd: python -m stages.questions
    deps:
      - data/code/questions.json
      - data/settings/questions.json
      - data/manifests/questions.json
      - data/manifests/images.json
    outs:
      - data/questions.parquet
      - data/answer_key.parquet

  split:
    cmd: python -m stages.split
    deps:
      - data/code/split.json
      - data/settings/split.json
      - data/manifests/gaze.json
      - data/manifests/features.json
      - data/manifests/images.json
      - data/questions.parquet
    outs:
      - data/split
      - data/images.parquet

  gaze:
    cmd: python -m stages.gaze
    deps:
      - data/code/gaze.json
      - data/settings/gaze.json
      - data/manifests/gaze.json
      - data/manifests/areas.json
      - data/manifests/questions.json
      - data/manifests/images.json
      - data/questions.parquet
      - data/split/scored.parquet
      - data/images.parquet
    outs:
      - data/gaze

  convert:
    cmd: python -m stages.convert
    deps:
      - data/code/convert.json
      - data/settings/convert.json
      - data/manifests/features.json
    outs:
      - data/features

  targets:
    cmd: python -m stages.targets
    deps:
      - data/code/targets.json
      - data/settings/targets.json
      - data/manifests/gaze.json
      - data/manifests/features.json
      - data/manifests/images.json
      - data/manifests/priors.json
      - data/questions.parquet
      - data/split
      - data/features
    outs:
      - data/targets

  train:
    cmd: python -m stages.train
    deps:
      - data/code/train.json
      - data/settings/train.json
      - data/manifests/model.json
      - data/split/training.parquet
      - data/split/evaluation.parquet
      - data/features
      - data/targets/train.parquet
      - data/targets/priors.parquet
    outs:
      - data/base_model
      - data/base_curves.csv

  question_only:
    cmd: python -m stages.question_only
    deps:
      - data/code/question_only.json
      - data/settings/question_only.json
      - data/split/training.parquet
      - data/split/evaluation.parquet
    outs:
      - data/question_only.parquet

  encode:
    cmd: python -m stages.encode
    deps:
      - data/code/encode.json
      - data/settings/encode.json
      - data/manifests/images.json
      - data/manifests/model.json
      - data/split/scored.parquet
      - data/split/supervised.parquet
      - data/base_model
    outs:
      - data/encodings

  adapt:
    cmd: python -m stages.adapt
    deps:
      - data/code/adapt.json
      - data/settings/adapt.json
      - data/manifests/images.json
      - data/manifests/model.json
      - data/targets/adapt.parquet
      - data/features
      - data/base_model
      - data/encodings
    outs:
      - data/adapter

  finetune:
    cmd: python -m stages.finetune
    deps:
      - data/code/finetune.json
      - data/settings/finetune.json
      - data/split/training.parquet
      - data/split/evaluation.parquet
      - data/features
      - data/targets/finetune.parquet
      - data/base_model
      - data/base_curves.csv
      - data/adapter
    outs:
      - data/model
    plots:
      - reports/training.csv:
          cache: false

  extract:
    cmd: python -m stages.extract
    deps:
      - data/code/extract.json
      - data/settings/extract.json
      - data/manifests/images.json
      - data/manifests/model.json
      - data/split/evaluation.parquet
      - data/split/scored.parquet
      - data/images.parquet
      - data/features
      - data/encodings
      - data/model
    outs:
      - data/attention.parquet
      - data/predictions.parquet

  remap:
    cmd: python -m stages.remap
    deps:
      - data/code/remap.json
      - data/settings/remap.json
      - data/attention.parquet
    outs:
      - data/remapped

  resize:
    cmd: python -m stages.resize
    deps:
      - data/code/resize.json
      - data/settings/resize.json
      - data/remapped
      - data/gaze
    outs:
      - data/resized

  probe:
    cmd: python -m stages.probe
    deps:
      - data/code/probe.json
      - data/settings/probe.json
      - data/manifests/images.json
      - data/manifests/model.json
      - data/split/scored.parquet
      - data/images.parquet
      - data/features
      - data/encodings
      - data/model
      - data/attention.parquet
      - data/gaze
    outs:
      - data/probes.parquet

  score:
    cmd: python -m stages.score
    deps:
      - data/code/score.json
      - data/settings/score.json
      - data/manifests/images.json
      - data/answer_key.parquet
      - data/predictions.parquet
      - data/question_only.parquet
      - data/split
      - data/attention.parquet
      - data/gaze
      - data/remapped
      - data/resized
      - data/probes.parquet
    outs:
      - reports/accuracy.json
      - reports/answers.parquet
      - reports/maps.npz
      - reports/predictions.json
      - reports/scores.parquet
      - reports/run.json
      - reports/verdict.txt
      - reports/summary.csv
      - reports/breakdowns.csv
      - reports/sweep.csv
      - reports/faithfulness.csv
    metrics:
      - reports/metrics.json:
          cache: false
    plots:
      - reports/distributions.csv:
          cache: false

  report:
    cmd: python -m stages.report
    deps:
      - data/code/report.json
      - data/settings/report.json
      - data/manifests/images.json
      - reports/metrics.json
      - reports/accuracy.json
      - reports/scores.parquet
      - reports/maps.npz
      - reports/summary.csv
      - reports/breakdowns.csv
      - reports/training.csv
      - reports/sweep.csv
      - reports/faithfulness.csv
    outs:
      - reports/index.html
      - reports/figures
      - reports/scores_by_question.csv

plots:
  - Training loss:
      x: epoch
      y: {reports/training.csv: loss}
  - Validation accuracy:
      x: epoch
      y: {reports/training.csv: accuracy}
  - Distribution of information gain:
      x: information_gain
      y: {reports/distributions.csv: model_information_gain}
      y_label: percent of questions
  - Distribution of rho:
      x: rho
      y: {reports/distributions.csv: [model_rho, centre_rho]}
      y_label: percent of questions
  - Distribution of auc:
      x: auc
      y: {reports/distributions.csv: [model_auc, centre_auc]}
      y_label: percent of questions
  - Distribution of jsd:
      x: jsd
      y: {reports/distributions.csv: [model_jsd, centre_jsd]}
      y_label: percent of questions
