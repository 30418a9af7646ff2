"""Code that runs in Blender's process.

It imports only Blender's modules, NumPy, the standard library and the modules of `inference` that need nothing more.
"""
