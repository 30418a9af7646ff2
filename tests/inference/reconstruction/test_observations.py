"""Stable track IDs, and the votes of manual tracks."""

from dataclasses import replace

import numpy as np

from setsolve.inference.reconstruction.observations import Observations
from setsolve.inference.reconstruction.tracks import MANUAL_TRACK_VOTE_COUNT, SurveyPoint, TrackRole, TrackTable


def create_observations(tracks):
    """Three images observe every track, at the pixel (track ID, image ID)."""
    image_ids, track_ids = np.divmod(np.arange(3 * len(tracks)), len(tracks))
    return Observations(image_ids, track_ids, np.column_stack([track_ids, image_ids]).astype(float), 3, tracks)


def test_concatenation_keeps_the_first_ids_and_offsets_the_attributes_of_the_others():
    survey_point = SurveyPoint(np.ones(3), 0.01)
    manual = replace(TrackTable.create_manual(["door", "lamp"], 1.5), survey_points={1: survey_point})
    merged = Observations.concatenate(
        [create_observations(TrackTable.create_automatic(4)), create_observations(manual)]
    )
    assert merged.tracks.manual_track_ids.tolist() == [4, 5]
    assert merged.tracks.names == {4: "door", 5: "lamp"}
    assert merged.tracks.survey_points == {5: survey_point}
    assert merged.tracks.sigma_px.tolist() == [0, 0, 0, 0, 1.5, 1.5]
    assert merged.pixel[merged.get_track_rows(np.array([2, 5]))].tolist() == [[x, y] for x in (2, 1) for y in range(3)]


def test_selection_by_role_keeps_track_ids():
    observations = create_observations(TrackTable.create_automatic(4).with_role(np.array([0, 2]), TrackRole.VALIDATION))
    fitted = observations.select_role(TrackRole.FITTED)
    assert fitted.track_lengths.tolist() == [0, 3, 0, 3]
    np.testing.assert_array_equal(fitted.pixel[:, 0], fitted.track_id)


def test_a_manual_track_is_stored_once_and_has_several_votes():
    tracks = TrackTable.concatenate([TrackTable.create_automatic(4), TrackTable.create_manual(["door"], 1.0)])
    observations, expected = create_observations(tracks), 4 + MANUAL_TRACK_VOTE_COUNT
    assert len(observations.find_correspondences(0, 1)[0]) == 5
    assert len(observations.find_weighted_correspondences(0, 1)[0]) == expected
    assert observations.compute_covisibility()[0, 1] == expected
    assert observations.count_votes_per_image(np.arange(len(observations))).tolist() == [expected] * 3
