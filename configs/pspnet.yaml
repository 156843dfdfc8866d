# The paper's PSPNet, from ImageNet weights, in colour and with milder augmentation.
seed_everything: 0
trainer:
  max_epochs: 10
model:
  class_path: muntin.lightning_modules.segmentation.SegmentationTask
  init_args:
    architecture: pspnet
    lr: 0.001
    patience: 6
data:
  class_path: muntin.datamodules.cubes.CubeDataModule
  init_args:
    side: 128
    batch_size: 8
    epoch_steps: 85
