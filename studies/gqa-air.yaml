# GQA questions against AiR-D eye tracking, with the MCAN thesis's three epochs.
model: mcan
questions:
  format: gqa
  train: train_balanced
  eval: val_balanced
features:
  region: auto
  grid: auto
  dtype: float16
  from_images: false # compute them from the images when features/ is empty
  backbone: microsoft/resnet-50
  cells: 7
  detector: facebook/detr-resnet-50
gaze:
  format: air_d
  subset: fixmaps # another folder of maps, or scanpaths
  blur: 20 # for scanpaths, in image pixels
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
  max_answers: 1843
accuracy: {}
published:
  questions: https://nlp.stanford.edu/data/gqa/questions1.2.zip, and eval.zip for validity
  features: https://nlp.stanford.edu/data/gqa/spatialFeatures.zip (grid), objectFeatures.zip (region)
  images: https://nlp.stanford.edu/data/gqa/images.zip
  gaze: https://github.com/szzexpoi/AiR
