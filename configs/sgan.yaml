# The best window recipe for an ordinary computer. Alone it learns from rendered windows; add a data overlay for photos.
seed_everything: 0
trainer:
  max_epochs: 10
model:
  class_path: muntin.lightning_modules.sgan.SGANTask
  init_args:
    backbone: resnet18.tv_in1k
    stages: 3
data:
  class_path: muntin.datamodules.windows.WindowDataModule
  init_args:
    batch_size: 32
