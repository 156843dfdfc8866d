"""From photos and textured models to walls, windows, a scene, and 3D files."""
