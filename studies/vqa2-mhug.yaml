# VQA v2 against VQA-MHUG eye tracking, with the MCAN thesis's recipe.
model: mcan
questions:
  format: vqa2
  train: train2014
  eval: val2014
features:
  region: auto
  grid: auto
  dtype: float16
  from_images: false # compute them from the images when features/ is empty
  backbone: microsoft/resnet-50
  cells: 7
  detector: facebook/detr-resnet-50
gaze:
  format: mhug
  subset: vqa-mhug # or vqa-mhug-jr
mcan:
  size: small
  box_features: false
  dropout: 0.1
train:
  loss: bce
  epochs: 13
  batch_size: 64
  rate: 0.0001
  warmup_epochs: 3
  decay_after: [10, 12]
  max_words: 14
  max_answers: 3129
accuracy:
  rules: original # VQA's scorer as it was when the model zoo was made; or current
published:
  questions: https://visualqa.org, the v2 Questions and Annotations archives for Train and Val
  features: https://github.com/facebookresearch/grid-feats-vqa (grid), https://github.com/peteanderson80/bottom-up-attention (region)
  images: http://images.cocodataset.org/zips/train2014.zip and val2014.zip
  gaze: https://www.collaborative-ai.org/research/datasets/VQA-MHUG/
