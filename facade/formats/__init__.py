"""Readers and writers of 3D files, one building at a time."""
