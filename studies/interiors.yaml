# 134 photographs of rooms, in which 57 people searched for an object. Get it with `hvna download interiors`.
model: Salesforce/blip-vqa-base
note: >-
  Viewers were shown a picture of each target, and no question. The questions' words are
  model-labelled. The gaze is that of Bujia et al. (2022).
questions:
  format: table
features:
  from_images: true
gaze:
  format: table
  blur: 32 # sigma in image pixels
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
