# Your own pictures, labelled in LabelImg, in --data.root.
data:
  class_path: muntin.datamodules.labelimg.LabelImgDataModule
