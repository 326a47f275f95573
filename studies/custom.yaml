# Your own images, a table of questions and a table of fixations.
model: Salesforce/blip-vqa-base
questions:
  format: table
  train: train
  eval: val
  holdout: 0.2 # the share of images evaluated when MCAN trains on a table with no split
  columns: {} # ours to yours, such as {question_id: Trial}
features:
  region: auto
  grid: auto
  dtype: float16
  from_images: true # compute them from the images when features/ is empty
  backbone: microsoft/resnet-50
  cells: 7
  detector: facebook/detr-resnet-50
gaze:
  format: table # fixations, in your own table or a tracker's export; or maps
  blur: null # sigma in image pixels, 30 if null; one degree of visual angle is usual
  blur_degrees: null # in place of blur, with
  pixels_per_degree: null # of the screen
  # The rest is only for what the files do not say; see docs/custom.md.
  files: null # where ids are in the files' names, such as "rec_{viewer}_fix_{question_id}.tsv"
  columns: {} # ours to yours, such as {duration: T}
  units: null # pixels or fractions
  origin: null # top_left, bottom_left or centre
  time_unit: null # s, ms, us or ns
  screen: null # [width, height], if x and y are on the screen and not on the image
  shown: null # then how the image was shown: centred, fitted or stretched
  check_frame: true # refuse positions or a blur that are plainly wrong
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
  rules: exact # or relaxed, as in ChartQA: numbers may be 5% off
