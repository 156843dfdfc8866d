# The recipe of the shipped window reader, with cmp.yaml: a long run on windows as streets show them.
seed_everything: 0
trainer:
  max_epochs: 10
model:
  class_path: muntin.lightning_modules.sgan.SGANTask
  init_args:
    backbone: resnet18.tv_in1k
    stages: 3
    head: structure
    consistency_weight: 1.0
    legibility_weight: 0.2
    adversarial_weight: 0 # With CMP's labels, the GAN adds less than seeds differ.
    optimizer: muon
    lr: 0.001
data:
  class_path: muntin.datamodules.windows.WindowDataModule
  init_args:
    batch_size: 80
    unlabelled_batch_size: 40
    rendered_share: 0.8
    rendered_count: 100000
    hardship: 0.75
    epoch_steps: [1200, 1200]
