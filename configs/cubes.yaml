# The recipe of the shipped weights `cubes`, which `plan` uses. It learns from rendered pictures, and needs a GPU.
seed_everything: 0
trainer:
  max_epochs: 8
  log_every_n_steps: 200
  benchmark: true
model:
  class_path: muntin.lightning_modules.segmentation.SegmentationTask
  init_args:
    architecture: res_unet
    cubes: true
    optimizer: muon
    lr: 0.003
    dice: 0.3
data:
  class_path: muntin.datamodules.cubes.CubeDataModule
  init_args:
    side: 256
    batch_size: 32
    epoch_steps: 4000
    rendered_count: 50000
    rendered_share: 0.94
    zoom: 0 # Resampled labels would blur the joints; the renderer varies size and roll.
    turn: 0
    mirror: true
