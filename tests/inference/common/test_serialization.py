"""The stage cache's file format."""

from dataclasses import replace

import numpy as np
import pytest
import yaml

from setsolve.inference.common.diagnostics import Diagnostic, DiagnosticCode
from setsolve.inference.common.serialization import deserialize, serialize
from support.bundles import create_exact_reconstruction, replace_track_fields


def test_records_survive_a_round_trip_and_shared_arrays_are_stored_once():
    reconstruction = create_exact_reconstruction(0, point_count=5)
    replace_track_fields(reconstruction, names={1: "yes", 3: "!array 0: 'é'\n"})
    diagnostic = Diagnostic(DiagnosticCode.WEAK_LINKS, frame_indices=(1, 2), values={"a": np.float32(0.5), "b": 1e-7})
    arrays = serialize([reconstruction, replace(reconstruction), diagnostic, None])
    assert len(arrays) == len(serialize(reconstruction))
    first, second, restored_diagnostic, nothing = deserialize(arrays)
    assert restored_diagnostic == diagnostic and restored_diagnostic.code is DiagnosticCode.WEAK_LINKS
    assert nothing is None and first.points is second.points
    assert first.tracks.names == reconstruction.tracks.names and first.shot_motions == ("free",)
    np.testing.assert_array_equal(first.observations.pixel, reconstruction.observations.pixel)
    assert first.compute_median_error_px() == reconstruction.compute_median_error_px()


@pytest.mark.parametrize(
    "document",
    [
        "!!python/object/apply:os.getcwd []",
        "!record:common.errors:SetSolveError {}",
        "!record:common.arrays:dot {}",
        "!record:os:getcwd {}",
    ],
)
def test_only_dataclasses_of_the_package_are_constructed(document):
    with pytest.raises((yaml.YAMLError, ValueError, TypeError, KeyError)):
        deserialize({"document": np.array(document)})
