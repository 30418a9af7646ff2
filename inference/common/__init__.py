"""Infrastructure without geometry: errors, diagnostics, progress, arrays, threads, files and the stage cache."""
