# One run's choices. A study's own settings are in studies/<study>.yaml; docs/params.md has both.
study: demo
seed: 0
data:
  root: data/raw
model:
  name: auto # the study's model, mcan, san, a hub id, a model's folder, or my_module:build
  feature: grid # grid, region or both
  glove: null # GloVe's text file, to start the word vectors from
checkpoint: # an OpenVQA or mcan-vqa checkpoint in place of training; see docs/checkpoints.md
  path: null
  vocabulary: null
  answers: null
  heads: 8
supervision: # of the model's attention, by people's; see docs/supervision.md
  mode: none # none, multitask, finetune or gaze_only
  target: human # or a control: centre, shuffled, edges or other_question
  weight: auto # of the loss on attention: 25, or 5 for a pretrained model
  extend: false # a predictor gives maps to the questions that have none
  finetune_epochs: auto # 5, or 2 for a pretrained model
  finetune_rate: 0.2 # times the preset's learning rate, or 0.01 for a pretrained model
  loss: paired # these four are for a pretrained model: paired, kl or chartgaze
  layers: auto # how many of its first layers the loss reads
  lora_rank: 16
  lora_batch_size: 4
  holdout: auto # gaze kept for scoring: the preset's, a share, a number of questions, or null
  holdout_seed: 0
prior: # human-like attention as an input to MCAN, as in MULAN
  source: none # none, predictor or files
  path: null # the folder of files
  word_layers: [1]
  image_layers: auto # the second, or the only one
  predictor_epochs: 30
extract:
  answer: auto # all of the evaluation split, or only the questions with gaze
  source: auto # the method: the model's default, or another of docs/methods.md
  layer: auto # a number from 1, last, or the mean of all
  head: mean # a number from 1, or the mean of all
  instruction: Answer the question using a single word or phrase. # for decoder-only models
  neutral: What is in the image? # the question that contrast and influence divide by
  windows: 6 # a side of the grid that occlusion hides, one window at a time
  max_tokens: 20 # of a pretrained model's answer
  dtype: auto # of a pretrained model: float32, bfloat16 or float16
  max_pixels: auto # of an image, for SmolVLM, Qwen and InternVL
remap:
  size: 112
  kernel: box # box or gaussian; for regions only
  fill: add # box kernel: add a region's weight over its box, or spread it
  sigma: 40 # gaussian kernel: in image pixels
  threshold: 0.001 # gaussian kernel: lighter regions are dropped
resize:
  size: 14
  method: area # area or bilinear
probe: # optional analyses
  sweep: false # score every layer and head
  faithfulness: false # remove tokens and see how far the answer's score falls
  remove: 0.25 # the share of tokens removed
score:
  iou_thresholds: [0.1, 0.3, 0.5, 0.7, 0.9] # shares of each map's maximum
compute: # see docs/scale.md
  processes: 1 # on each machine: one for each GPU
  machines: 1
  rendezvous: null # HOST:PORT of the first machine, if there are several
  save_every: 30 # seconds between saves of unfinished training and extraction
  bf16: false # MCAN and SAN in bfloat16: faster, with other rounding
  prefetch: false # these three are for a GPU, and have not run on one yet
  graphs: false
  compile: false
