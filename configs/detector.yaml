# Finds windows on façades. Alone it learns from rendered ones; add cmp.yaml or labelimg.yaml for photos.
seed_everything: 0
trainer:
  max_epochs: 10
model:
  class_path: muntin.lightning_modules.detection.DetectionTask
  init_args:
    architecture: dense
    backbone: resnet18.tv_in1k
    lr: 0.001
data:
  class_path: muntin.datamodules.windows.WindowDataModule
  init_args:
    crop: 256
    batch_size: 12
    rendered_share: 0.08
    rendered_count: 400
    epoch_passes: 14
    epoch_steps: [40, 400]
