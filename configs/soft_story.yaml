# The best classifier recipe for an ordinary computer, for any attribute of a building. It needs --data.root.
seed_everything: 0
trainer:
  max_epochs: 1 # Each further epoch trains all layers.
model:
  class_path: muntin.lightning_modules.classification.ClassificationTask
  init_args:
    backbone: vit_base_patch14_dinov2.lvd142m
    side: 168
    depths: 4
    pooling: all
    head: solved
    head_epochs: 1
    recall: 0.95
data:
  class_path: muntin.datamodules.gsv.GSVDataModule
