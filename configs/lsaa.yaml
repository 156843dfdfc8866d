# LSAA's unlabelled windows, in --data.root.
data:
  class_path: muntin.datamodules.lsaa.LSAADataModule
