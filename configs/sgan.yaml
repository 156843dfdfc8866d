# The best window recipe for an ordinary computer. Alone it learns from rendered windows; add a data overlay for photos.
seed_everything: 0
trainer:
  max_epochs: 10
model:
  class_path: muntin.lightning_modules.sgan.SGANTask
  init_args:
    backbone: resnet18.tv_in1k
    stages: 3 # Keeps a 4×4 map, which still tells where a bar is.
    head: structure
    consistency_weight: 1.0
    adversarial_weight: 0.05
    discriminator: layer
    generator_width: 128
    fakes: 4
    optimizer: muon
    lr: 0.001
data:
  class_path: muntin.datamodules.windows.WindowDataModule
  init_args:
    batch_size: 32
    unlabelled_batch_size: 30
    rendered_share: 0.8
    rendered_count: 30000
    epoch_passes: 5
    epoch_steps: [85, 250] # The run's length follows the number of photographed windows, within these.
