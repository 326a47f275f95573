# One run's choices. A study's own settings are in studies/<study>.yaml; docs/params.md has both.
study: demo
seed: 0
data:
  root: data/raw
model:
  name: auto # the study's model, mcan, or a pretrained model's hub id or folder
  feature: grid # grid, region or both
  glove: null # GloVe's text file, to start the word vectors from
checkpoint: # an OpenVQA or mcan-vqa checkpoint in place of training; see docs/checkpoints.md
  path: null
  vocabulary: null
  answers: null
  heads: 8
extract:
  answer: all # the whole evaluation split, or only the questions with gaze
  source: auto # for MCAN: reduction (auto), self, guided, rollout or gradient
  layer: last # for self and guided: a number from 1, or last
  head: mean # likewise, or the mean of all
remap:
  size: 112
  kernel: box # box or gaussian; for regions only
  fill: add # box kernel: add a region's weight over its box, or spread it
  sigma: 40 # gaussian kernel: in image pixels
  threshold: 0.001 # gaussian kernel: lighter regions are dropped
resize:
  size: 14
  method: area # area or bilinear
probe: # optional analyses of MCAN
  sweep: false # score every layer and head
  faithfulness: false # remove tokens and see how far the answer's score falls
  remove: 0.25 # the share of tokens removed
