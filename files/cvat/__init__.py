"""CVAT's three exports: "CVAT for images 1.1", "Segmentation mask 1.1" and "COCO 1.0"."""
