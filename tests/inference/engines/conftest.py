"""Inputs that are slow to generate, and that the tests of both engines use."""

from functools import cache

import pytest

from setsolve.inference.evaluation.synthetic.shots import SyntheticShot
from setsolve.inference.pipeline import self_test
from support.synthetic_weights import synthetic_images


@pytest.fixture(scope="session")
def get_preprocessing_image():
    return cache(lambda width, height: synthetic_images(f"preprocess_{width}x{height}", 1, height, width)[0])


@cache
def create_cached_shot(spec):
    shot = SyntheticShot(spec)
    shot.cast_rays, shot.render_image = cache(shot.cast_rays), cache(shot.render_image)
    return shot


@pytest.fixture
def cached_self_test_shot(monkeypatch):
    """The self-test's shot, whose frames are rendered once for the fake networks and all runs of the self-test."""
    monkeypatch.setattr(self_test, "SyntheticShot", create_cached_shot)
    return create_cached_shot(self_test.SELF_TEST_SHOT)
