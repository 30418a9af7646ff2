"""The weak links of the covisibility graph."""

from setsolve.inference.evaluation.metrics import find_weak_links
from setsolve.inference.evaluation.options import EvaluationOptions
from support.bundles import create_exact_reconstruction


def test_components_without_a_shared_inlier_have_a_weak_link():
    reconstruction = create_exact_reconstruction(seed=0)
    assert not len(find_weak_links(reconstruction, EvaluationOptions()))
    observations = reconstruction.observations
    reconstruction.is_inlier &= (observations.image_id < 4) == (observations.track_id % 2 == 0)
    assert find_weak_links(reconstruction, EvaluationOptions()).tolist() == [[3, 4]]
