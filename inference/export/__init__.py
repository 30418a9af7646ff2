"""A result in other tools' formats. Those that Blender writes itself are in the add-on."""
