# GQA questions against AiR-D eye tracking, with the MCAN thesis's three epochs.
model: mcan
questions:
  format: gqa
  train: train_balanced
  eval: val_balanced
features:
  format: gqa_h5
  dtype: float16
gaze:
  format: air_d
  maps: fixmaps
mcan:
  size: small
  box_features: true
  dropout: 0.1
train:
  loss: cross_entropy
  epochs: 3 # the reference recipe runs 11
  batch_size: 64
  rate: 0.0001
  warmup_epochs: 2
  decay_after: [8, 10]
  max_words: 29
