"""The stored files and their migrations. Blender imports this package, so it depends only on NumPy."""
