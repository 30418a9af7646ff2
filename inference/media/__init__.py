"""Decodes movies, image sequences and photos to upright 8-bit sRGB images, with their metadata and masks."""
