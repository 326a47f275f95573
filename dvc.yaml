# DVC does not follow imports, so each stage lists its modules; tests/test_dependencies.py checks
# the lists. Raw data is reached through the manifests, since DVC does not see through links.
# Settings are reached through data/settings, which stages/inputs.py writes at the start of a run.
stages:
  demo:
    cmd: python -m stages.demo
    deps:
      - stages/demo.py
      - hvna/attention.py
      - hvna/core/console.py
      - hvna/core/errors.py
      - hvna/core/files.py
      - hvna/core/params.py
      - hvna/core/preset.py
      - hvna/core/settings.py
      - hvna/core/store.py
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
    params:
      - params.yaml:
      - studies/${study}.yaml:
    outs:
      - data/manifests
      - data/settings

  questions:
    cmd: python -m stages.questions
    deps:
      - stages/questions.py
      - stages/common.py
      - hvna/core/console.py
      - hvna/core/errors.py
      - hvna/core/files.py
      - hvna/core/params.py
      - hvna/core/preset.py
      - hvna/core/settings.py
      - hvna/core/store.py
      - hvna/datasets/gqa.py
      - hvna/datasets/images.py
      - hvna/datasets/questions.py
      - hvna/datasets/readers.py
      - hvna/datasets/records.py
      - hvna/datasets/spreadsheet.py
      - hvna/datasets/table.py
      - hvna/datasets/table_files.py
      - hvna/datasets/vqa.py
      - hvna/datasets/vqa_text.py
      - hvna/guards.py
      - hvna/hub.py
      - hvna/models/names.py
      - data/manifests/questions.json
      - data/manifests/images.json
      - data/manifests/model_name.json
      - data/settings/questions.json
    outs:
      - data/questions.parquet
      - data/answer_key.parquet

  split:
    cmd: python -m stages.split
    deps:
      - stages/split.py
      - stages/common.py
      - hvna/attention.py
      - hvna/core/console.py
      - hvna/core/errors.py
      - hvna/core/files.py
      - hvna/core/params.py
      - hvna/core/preset.py
      - hvna/core/settings.py
      - hvna/core/store.py
      - hvna/datasets/images.py
      - hvna/datasets/questions.py
      - hvna/datasets/split.py
      - hvna/datasets/spreadsheet.py
      - hvna/datasets/table_files.py
      - hvna/features/h5.py
      - hvna/features/per_image.py
      - hvna/features/readers.py
      - hvna/features/source.py
      - hvna/features/store.py
      - hvna/features/torch_files.py
      - hvna/features/tsv.py
      - hvna/gaze
      - hvna/guards.py
      - hvna/maps/paint.py
      - hvna/maps/parallel.py
      - hvna/maps/resize.py
      - hvna/maps/store.py
      - hvna/metrics/edges.py
      - data/manifests/gaze.json
      - data/manifests/features.json
      - data/manifests/images.json
      - data/manifests/holdout.json
      - data/questions.parquet
      - data/settings/split.json
    outs:
      - data/split
      - data/images.parquet

  gaze:
    cmd: python -m stages.gaze
    deps:
      - stages/gaze.py
      - stages/common.py
      - hvna/core/console.py
      - hvna/core/errors.py
      - hvna/core/files.py
      - hvna/core/params.py
      - hvna/core/preset.py
      - hvna/core/settings.py
      - hvna/core/store.py
      - hvna/datasets/images.py
      - hvna/datasets/questions.py
      - hvna/datasets/split.py
      - hvna/datasets/spreadsheet.py
      - hvna/datasets/table_files.py
      - hvna/gaze
      - hvna/guards.py
      - hvna/maps/paint.py
      - hvna/maps/parallel.py
      - hvna/maps/resize.py
      - hvna/maps/store.py
      - hvna/metrics/edges.py
      - data/manifests/gaze.json
      - data/manifests/images.json
      - data/questions.parquet
      - data/split/scored.parquet
      - data/images.parquet
      - data/settings/gaze.json
    outs:
      - data/gaze

  convert:
    cmd: python -m stages.convert
    deps:
      - stages/convert.py
      - stages/common.py
      - hvna/attention.py
      - hvna/core/console.py
      - hvna/core/errors.py
      - hvna/core/files.py
      - hvna/core/params.py
      - hvna/core/preset.py
      - hvna/core/settings.py
      - hvna/core/store.py
      - hvna/datasets/images.py
      - hvna/device.py
      - hvna/features
      - hvna/guards.py
      - hvna/hub.py
      - hvna/models/names.py
      - data/manifests/features.json
      - data/manifests/model_name.json
      - data/settings/convert.json
    outs:
      - data/features

  targets:
    cmd: python -m stages.targets
    deps:
      - stages/targets.py
      - stages/common.py
      - hvna/attention.py
      - hvna/core/console.py
      - hvna/core/errors.py
      - hvna/core/files.py
      - hvna/core/params.py
      - hvna/core/preset.py
      - hvna/core/settings.py
      - hvna/core/store.py
      - hvna/datasets/images.py
      - hvna/datasets/questions.py
      - hvna/datasets/split.py
      - hvna/datasets/spreadsheet.py
      - hvna/datasets/table_files.py
      - hvna/features/h5.py
      - hvna/features/per_image.py
      - hvna/features/readers.py
      - hvna/features/source.py
      - hvna/features/store.py
      - hvna/features/torch_files.py
      - hvna/features/tsv.py
      - hvna/gaze
      - hvna/guards.py
      - hvna/maps/paint.py
      - hvna/maps/parallel.py
      - hvna/maps/resize.py
      - hvna/maps/store.py
      - hvna/metrics/baselines.py
      - hvna/metrics/cells.py
      - hvna/metrics/edges.py
      - hvna/metrics/maps.py
      - hvna/metrics/words.py
      - hvna/teaching
      - data/manifests/gaze.json
      - data/manifests/features.json
      - data/manifests/images.json
      - data/manifests/priors.json
      - data/questions.parquet
      - data/split
      - data/features
      - data/settings/targets.json
    outs:
      - data/targets

  train:
    cmd: python -m stages.train
    deps:
      - stages/train.py
      - stages/common.py
      - hvna/attention.py
      - hvna/core
      - hvna/datasets/images.py
      - hvna/datasets/questions.py
      - hvna/datasets/vqa.py
      - hvna/datasets/vqa_text.py
      - hvna/device.py
      - hvna/distributed.py
      - hvna/features/store.py
      - hvna/features/torch_files.py
      - hvna/guards.py
      - hvna/hub.py
      - hvna/metrics/accuracy.py
      - hvna/models/answering.py
      - hvna/models/batch.py
      - hvna/models/cards.py
      - hvna/models/checkpoint.py
      - hvna/models/layers.py
      - hvna/models/mcan
      - hvna/models/names.py
      - hvna/models/ragged.py
      - hvna/models/san.py
      - hvna/models/sources.py
      - hvna/models/trained.py
      - hvna/models/vocabulary.py
      - hvna/teaching/lesson.py
      - hvna/training
      - data/manifests/model.json
      - data/manifests/model_name.json
      - data/manifests/plan.json
      - data/split/training.parquet
      - data/split/evaluation.parquet
      - data/features
      - data/targets/train.parquet
      - data/targets/priors.parquet
      - data/settings/train.json
    outs:
      - data/base_model
      - data/base_curves.csv

  finetune:
    cmd: python -m stages.finetune
    deps:
      - stages/finetune.py
      - stages/common.py
      - hvna/attention.py
      - hvna/core
      - hvna/datasets/images.py
      - hvna/datasets/questions.py
      - hvna/device.py
      - hvna/distributed.py
      - hvna/features/store.py
      - hvna/guards.py
      - hvna/metrics/accuracy.py
      - hvna/models/answering.py
      - hvna/models/batch.py
      - hvna/models/checkpoint.py
      - hvna/models/layers.py
      - hvna/models/mcan/layers.py
      - hvna/models/mcan/network.py
      - hvna/models/ragged.py
      - hvna/models/san.py
      - hvna/models/sources.py
      - hvna/models/trained.py
      - hvna/models/vocabulary.py
      - hvna/teaching/lesson.py
      - hvna/training
      - data/manifests/plan.json
      - data/split/training.parquet
      - data/split/evaluation.parquet
      - data/features
      - data/targets/finetune.parquet
      - data/base_model
      - data/base_curves.csv
      - data/settings/finetune.json
    outs:
      - data/model
    plots:
      - reports/training.csv:
          cache: false

  extract:
    cmd: python -m stages.extract
    deps:
      - stages/extract.py
      - stages/common.py
      - hvna/attention.py
      - hvna/core
      - hvna/datasets/images.py
      - hvna/datasets/questions.py
      - hvna/device.py
      - hvna/distributed.py
      - hvna/features/store.py
      - hvna/guards.py
      - hvna/hub.py
      - hvna/metrics/accuracy.py
      - hvna/models/answering.py
      - hvna/models/batch.py
      - hvna/models/checkpoint.py
      - hvna/models/extract.py
      - hvna/models/layers.py
      - hvna/models/mcan/layers.py
      - hvna/models/mcan/network.py
      - hvna/models/names.py
      - hvna/models/opening.py
      - hvna/models/pretrained
      - hvna/models/ragged.py
      - hvna/models/san.py
      - hvna/models/sources.py
      - hvna/models/trained.py
      - hvna/models/vocabulary.py
      - data/manifests/images.json
      - data/manifests/model.json
      - data/split/evaluation.parquet
      - data/split/scored.parquet
      - data/images.parquet
      - data/features
      - data/model
      - data/settings/extract.json
    outs:
      - data/attention.parquet
      - data/predictions.parquet

  remap:
    cmd: python -m stages.remap
    deps:
      - stages/remap.py
      - stages/common.py
      - hvna/attention.py
      - hvna/core/console.py
      - hvna/core/errors.py
      - hvna/core/files.py
      - hvna/core/params.py
      - hvna/core/preset.py
      - hvna/core/settings.py
      - hvna/core/store.py
      - hvna/guards.py
      - hvna/maps/paint.py
      - hvna/maps/parallel.py
      - hvna/maps/remap.py
      - hvna/maps/store.py
      - data/attention.parquet
      - data/settings/remap.json
    outs:
      - data/remapped

  resize:
    cmd: python -m stages.resize
    deps:
      - stages/resize.py
      - stages/common.py
      - hvna/core/errors.py
      - hvna/core/files.py
      - hvna/core/params.py
      - hvna/core/preset.py
      - hvna/core/settings.py
      - hvna/core/store.py
      - hvna/guards.py
      - hvna/maps/parallel.py
      - hvna/maps/resize.py
      - hvna/maps/store.py
      - data/remapped
      - data/gaze
      - data/settings/resize.json
    outs:
      - data/resized

  probe:
    cmd: python -m stages.probe
    deps:
      - stages/probe.py
      - stages/common.py
      - hvna/attention.py
      - hvna/core/console.py
      - hvna/core/errors.py
      - hvna/core/files.py
      - hvna/core/params.py
      - hvna/core/preset.py
      - hvna/core/settings.py
      - hvna/core/store.py
      - hvna/datasets/images.py
      - hvna/datasets/questions.py
      - hvna/device.py
      - hvna/features/store.py
      - hvna/guards.py
      - hvna/hub.py
      - hvna/maps
      - hvna/metrics/accuracy.py
      - hvna/metrics/baselines.py
      - hvna/metrics/calibration.py
      - hvna/metrics/catalogue.py
      - hvna/metrics/cells.py
      - hvna/metrics/choosing.py
      - hvna/metrics/fixations.py
      - hvna/metrics/gaze_grid.py
      - hvna/metrics/information.py
      - hvna/metrics/maps.py
      - hvna/metrics/statistics.py
      - hvna/models/answering.py
      - hvna/models/batch.py
      - hvna/models/checkpoint.py
      - hvna/models/layers.py
      - hvna/models/mcan/layers.py
      - hvna/models/mcan/network.py
      - hvna/models/names.py
      - hvna/models/opening.py
      - hvna/models/pretrained
      - hvna/models/ragged.py
      - hvna/models/san.py
      - hvna/models/sources.py
      - hvna/models/trained.py
      - hvna/models/vocabulary.py
      - hvna/probes
      - hvna/training/plan.py
      - data/manifests/images.json
      - data/manifests/model.json
      - data/manifests/plan.json
      - data/split/scored.parquet
      - data/images.parquet
      - data/features
      - data/model
      - data/attention.parquet
      - data/gaze
      - data/settings/probe.json
    outs:
      - data/probes.parquet

  score:
    cmd: python -m stages.score
    deps:
      - stages/score.py
      - stages/common.py
      - hvna/attention.py
      - hvna/core/console.py
      - hvna/core/errors.py
      - hvna/core/files.py
      - hvna/core/params.py
      - hvna/core/preset.py
      - hvna/core/settings.py
      - hvna/core/store.py
      - hvna/datasets/gqa.py
      - hvna/datasets/images.py
      - hvna/datasets/questions.py
      - hvna/datasets/readers.py
      - hvna/datasets/records.py
      - hvna/datasets/spreadsheet.py
      - hvna/datasets/submissions.py
      - hvna/datasets/table.py
      - hvna/datasets/table_files.py
      - hvna/datasets/vqa.py
      - hvna/datasets/vqa_text.py
      - hvna/guards.py
      - hvna/maps/paint.py
      - hvna/maps/parallel.py
      - hvna/maps/resize.py
      - hvna/maps/store.py
      - hvna/metrics
      - hvna/report/account.py
      - hvna/report/accuracy.py
      - hvna/report/cautions.py
      - hvna/report/methods.py
      - hvna/report/results.py
      - hvna/report/score_table.py
      - hvna/report/shown_maps.py
      - hvna/report/text_tables.py
      - hvna/report/verdict.py
      - data/manifests/images.json
      - data/answer_key.parquet
      - data/predictions.parquet
      - data/split
      - data/attention.parquet
      - data/gaze
      - data/remapped
      - data/resized
      - data/probes.parquet
      - data/settings/score.json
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
      - stages/report.py
      - stages/common.py
      - hvna/attention.py
      - hvna/core/console.py
      - hvna/core/errors.py
      - hvna/core/files.py
      - hvna/core/params.py
      - hvna/core/preset.py
      - hvna/core/settings.py
      - hvna/core/store.py
      - hvna/datasets/images.py
      - hvna/datasets/questions.py
      - hvna/guards.py
      - hvna/maps/paint.py
      - hvna/maps/parallel.py
      - hvna/maps/resize.py
      - hvna/maps/store.py
      - hvna/metrics/baselines.py
      - hvna/metrics/calibration.py
      - hvna/metrics/catalogue.py
      - hvna/metrics/cells.py
      - hvna/metrics/evaluation.py
      - hvna/metrics/fixations.py
      - hvna/metrics/gains.py
      - hvna/metrics/gaze_grid.py
      - hvna/metrics/information.py
      - hvna/metrics/likeness.py
      - hvna/metrics/maps.py
      - hvna/metrics/scoring.py
      - hvna/metrics/statistics.py
      - hvna/metrics/summary.py
      - hvna/metrics/word_scores.py
      - hvna/metrics/words.py
      - hvna/page/drawing.py
      - hvna/page/figures.py
      - hvna/page/gallery.py
      - hvna/page/left_out.py
      - hvna/page/panels.py
      - hvna/page/run_page.py
      - hvna/page/writing.py
      - hvna/report/cautions.py
      - hvna/report/methods.py
      - hvna/report/runs.py
      - hvna/report/score_table.py
      - hvna/report/shown_maps.py
      - hvna/report/text_tables.py
      - hvna/report/verdict.py
      - data/manifests/images.json
      - hvna/page/templates
      - reports/metrics.json
      - reports/accuracy.json
      - reports/scores.parquet
      - reports/maps.npz
      - reports/summary.csv
      - reports/breakdowns.csv
      - reports/training.csv
      - reports/sweep.csv
      - reports/faithfulness.csv
      - data/settings/report.json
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
