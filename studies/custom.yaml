# Your own images, a table of questions and a table of fixations.
model: Salesforce/blip-vqa-base
questions:
  format: table
  train: train
  eval: val
  columns: {} # ours to yours, such as {question_id: Trial}
features:
  format: gqa_h5
  dtype: float16
gaze:
  format: table
  blur: 30 # sigma in image pixels; about one degree of visual angle is usual
  columns: {}
mcan:
  size: small
  box_features: true
  dropout: 0.1
train:
  loss: cross_entropy
  epochs: 11
  batch_size: 64
  rate: 0.0001
  warmup_epochs: 2
  decay_after: [8, 10]
  max_words: 29
