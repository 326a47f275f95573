# 45 questions on 15 charts, with the gaze of 47 people. Get it with `hvna download taskvis`.
model: Salesforce/blip-vqa-base
note: The questions and gaze are those of Polatsek et al. (2018).
questions:
  format: table
features:
  from_images: true
gaze:
  format: table
  blur: 30 # sigma in image pixels
# Each auto follows the number of training questions; see docs/models.md.
mcan:
  size: auto
  box_features: true
  dropout: auto
san:
  lstm_layers: auto
  attention_width: auto
  initial_range: auto
train:
  loss: cross_entropy
  epochs: auto
  batch_size: 64
  rate: auto
  warmup_epochs: auto
  decay_after: auto
  max_words: 29
  max_answers: 3129
accuracy:
  rules: exact
