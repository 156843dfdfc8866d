# Your own photos, labelled in CVAT. --data.root is the export: a zip, its folder, or its annotation file.
data:
  class_path: muntin.datamodules.cvat.CVATDataModule
