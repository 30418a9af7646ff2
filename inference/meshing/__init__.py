"""The proxy: surface reconstruction, decimation and texturing."""
