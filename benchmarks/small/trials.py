"""Runs an ablation's trials in parallel, and formats their statistics."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np


def run_trials(run_trial, variants, seeds, process_count):
    """Yields each variant with its metrics (seeds, metrics), which are the results of `run_trial(variant, seed)`."""
    os.environ["OMP_NUM_THREADS"] = str(max(os.cpu_count() // process_count, 1))
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(process_count, multiprocessing.get_context("spawn")) as pool:
        futures_by_variant = {
            variant: [pool.submit(run_trial, variant, seed) for seed in seeds] for variant in variants
        }
        for variant, futures in futures_by_variant.items():
            yield variant, np.array([future.result() for future in futures])


def format_mean_and_std(metrics):
    """One table cell for each column of `metrics` (seeds, metrics). A column with a NaN gives an empty cell."""
    statistics = zip(metrics.mean(axis=0), metrics.std(axis=0), strict=True)
    return ["" if np.isnan(mean) else f"{mean:.2f} ± {std:.2f}" for mean, std in statistics]
