# CMP's façades. With no --data.root they are downloaded.
data:
  class_path: muntin.datamodules.cmp.CMPDataModule
