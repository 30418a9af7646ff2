"""The setsolve command, which is also the add-on's worker process."""

import os

# The solver's matrices are small, so BLAS threads would only busy-wait and compete with its thread pool.
# OpenBLAS reads the variable when NumPy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
