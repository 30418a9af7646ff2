"""Many shots: sequentially, or as a render farm job."""
