# The paper's baseline: the same network and settings as sgan_paper.yaml, with labels only.
seed_everything: 0
trainer:
  max_epochs: 18
model:
  class_path: muntin.lightning_modules.sgan.SGANTask
  init_args:
    backbone: resnet34.a1_in1k
    stages: null
    head: paper
    regression_weight: 0.002 # The paper's 2e-5 multiplies the sum over a batch of 100.
    consistency_weight: 0.0
    adversarial_weight: 0.0
    optimizer: adam
    lr: 0.001
    weight_decay: 0.0
    schedule: constant
data:
  class_path: muntin.datamodules.windows.WindowDataModule
  init_args:
    batch_size: 100
    unlabelled_batch_size: 0
    rendered_share: 0.0
    augment: false
    epoch_steps: [150, 150]
