"""The local web page for correcting windows and labelling pictures."""
