"""Pictures, tables and label files in and out."""
