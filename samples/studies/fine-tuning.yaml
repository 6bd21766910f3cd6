# Do the verdicts for a head carry over to the whole model? Small images and a short run make that affordable on a CPU.
#   augreg study my-photos/ --config samples/studies/fine-tuning.yaml --model timm:resnet18.a1_in1k --finetune all --out all/
# For the head, pass --finetune head --steps 256, and take out the learning rate.
version: 1
steps:
  - Resize: 68
  - CenterCrop: 64
training: {steps: 48, learning_rate: 0.002}
seeds: 2
folds: 1
arms:
  none: {}
  flip:
    steps: [Flip]
  trivial_augment:
    steps:
      - TrivialAugment: {p: 0.5}
  mixing:
    steps:
      - OneOf: {steps: [MixUp: 0.4, CutMix: 1.0], p: 0.5}
  smoothing:
    steps:
      - LabelSmoothing: 0.15
