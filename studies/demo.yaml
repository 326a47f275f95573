# Drawn shapes and simulated gaze. Needs no download.
model: mcan
folder: data/raw/demo # where the demo stage writes, whatever data.root is
demo:
  seed: 0
  train_scenes: 3500
  val_scenes: 250
  viewers: 5
questions:
  format: gqa
  train: train_balanced
  eval: val_balanced
features:
  dtype: float16
gaze:
  format: table
  blur: 12
supervision:
  holdout: 0.4 # of the images that have gaze; the rest can supervise
san:
  layers: 2
  word_width: 32
  lstm_width: 32
  lstm_layers: 1
  attention_width: 64
  normalise: false # the demo's descriptors are standardised
  initial_range: null
  dropout: 0.0
  train: {rate: 0.005, epochs: 10, decay_after: [8]}
mcan:
  size: tiny
  box_features: false # the demo's descriptors already hold their box
  dropout: 0.0 # with 0.1, accuracy on the grid varies by 5 points between runs
train:
  loss: cross_entropy
  epochs: 6
  batch_size: 64
  rate: 0.002
  warmup_epochs: 0
  decay_after: [4]
  max_words: 14
accuracy: {}
