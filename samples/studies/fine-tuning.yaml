# Do the verdicts for a head carry over to the whole model? Small images and a short run make that affordable on a CPU.
#   augreg study my-photos/ --config samples/studies/fine-tuning.yaml --model timm:resnet18.a1_in1k --finetune all --out all/
# For the head, remove the `training` line and pass --finetune head --steps 256.
version: 1
steps:
  - Resize: 101
  - CenterCrop: 96
training: {steps: 100, learning_rate: 0.003}
folds: 1
arms:
  none: {}
  resized_crop:
    steps:
      - RandomResizedCrop: {size: 96, scale: [0.35, 1], eval_fraction: 1, p: 0.5}
  flip:
    steps: [Flip]
  color:
    steps:
      - ColorJitter: {brightness: 0.4, contrast: 0.4, saturation: 0.4, p: 0.5}
  trivial_augment:
    steps:
      - TrivialAugment: {p: 0.5}
  mixing:
    steps:
      - OneOf: {steps: [MixUp: 0.4, CutMix: 1.0], p: 0.5}
  smoothing:
    steps:
      - LabelSmoothing: 0.15
