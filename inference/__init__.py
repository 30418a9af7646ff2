"""The solver and its command line. Nothing in here imports bpy."""
