# Finds each cube as an object. It is the first stage of the shipped weights, whose model card has the other two.
seed_everything: 0
trainer:
  max_epochs: 8
model:
  class_path: muntin.lightning_modules.segmentation.SegmentationTask
  init_args:
    architecture: res_unet
    pretrained: false
    cubes: true
    optimizer: muon
    lr: 0.003
    dice: 0.3
data:
  class_path: muntin.datamodules.cubes.CubeDataModule
  init_args:
    side: 128
    batch_size: 12
    epoch_steps: 400
    rendered_count: 8000
    rendered_share: 0.92
    shift: 0.1
    zoom: 0.12
    turn: 0 # The renderer rolls its camera.
    mirror: true
    colour: 0.35
