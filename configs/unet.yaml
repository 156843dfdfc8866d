# The best segmentation recipe for an ordinary computer. Alone it learns from rendered houses; add cvat.yaml for photos.
seed_everything: 0
trainer:
  max_epochs: 10
model:
  class_path: muntin.lightning_modules.segmentation.SegmentationTask
  init_args:
    architecture: res_unet
    pretrained: true # From the shipped weights.
    optimizer: muon
    lr: 0.0015
    patience: 6
data:
  class_path: muntin.datamodules.cubes.CubeDataModule
  init_args:
    side: 128
    batch_size: 8
    epoch_steps: 120
