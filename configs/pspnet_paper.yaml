# The paper's PSPNet: grey pictures, random weights, cross-entropy, and Adam at a constant rate for 100 epochs.
seed_everything: 0
trainer:
  max_epochs: 100
model:
  class_path: muntin.lightning_modules.segmentation.SegmentationTask
  init_args:
    architecture: pspnet
    encoder: resnet18
    stride: 8
    pretrained: false
    grey: true
    lr: 0.001
    schedule: constant
    weight_decay: 0
    dice: 0
data:
  class_path: muntin.datamodules.cubes.CubeDataModule
  init_args:
    side: 192
    stretch: true
    batch_size: 16
    epoch_steps: 108 # The paper trains on four fifths of 2,149 augmented pictures.
    augment: paper
