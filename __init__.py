"""SetSolve: solves a camera and a point cloud from footage.

This directory is both the Blender extension and the package behind the command line,
so bpy is imported only when Blender calls register().
"""


def register() -> None:
    from . import registration

    registration.register()


def unregister() -> None:
    from . import registration

    registration.unregister()
