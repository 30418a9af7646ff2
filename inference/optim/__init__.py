"""Bundle adjustment, triangulation and outlier filtering."""
