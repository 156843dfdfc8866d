# The paper's classifier. Its other backbones: resnet152.tv_in1k, inception_v3.tv_in1k and inception_v4.tf_in1k.
seed_everything: 0
trainer:
  max_epochs: 20
model:
  class_path: muntin.lightning_modules.classification.ClassificationTask
  init_args:
    backbone: resnet50.tv_in1k
    side: null # The backbone's own: 224, and 299 for Inception.
    depths: 1
    pooling: mean
    head: trained
    head_epochs: 5
    head_lr: 0.001
    lr: 0.0001
    balance: false
data:
  class_path: muntin.datamodules.gsv.GSVDataModule
  init_args:
    batch_size: 32
