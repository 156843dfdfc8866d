# The window paper's Faster R-CNN. The paper gives no settings, so these are the usual ResNet-50 with a feature pyramid.
seed_everything: 0
trainer:
  max_epochs: 10
model:
  class_path: muntin.lightning_modules.detection.DetectionTask
  init_args:
    architecture: faster_rcnn
    backbone: resnet50.tv_in1k
    lr: 0.0002
data:
  class_path: muntin.datamodules.windows.WindowDataModule
  init_args:
    crop: 256
    batch_size: 4
    rendered_share: 0
    rendered_count: 400
    epoch_passes: 14
    epoch_steps: [40, 1000]
