from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import volume

from slicestack.errors import UserError
from slicestack.scans.exposure import exposure
from slicestack.scans.prepare import Preparation
from slicestack.scans.scan import Scan


def scan_of(voxels, **details):
    return Scan.orient(Path("scan"), np.asarray(voxels).T, np.diag([-1.0, -1, -1, 1]), **details)


@pytest.mark.parametrize(
    ("window", "value", "expected"),
    [
        ("auto", -300, 128),
        ("auto", 3000, 255),
        ("brain", 20, 64),
        ("lung", -1350, 0),
        ((0, 1), 0.2, 51),
    ],
)
def test_windows_map_values_linearly(window, value, expected):
    slices = Preparation(size=16, depth=1, window=window)(scan_of(np.full((1, 20, 20), value)))
    assert np.abs(slices.astype(int) - expected).max() <= 1


def test_padding_does_not_bleed_into_its_neighbours():
    voxels = np.tile(np.array([-3024, 400]), (1, 32, 16))
    assert np.abs(Preparation(size=16, depth=1)(scan_of(voxels)) - 127.5).max() == 0.5


@pytest.mark.parametrize("white", [255, 65535])
def test_windowed_pictures_are_left_as_they_are(white):
    grey = np.arange(256).reshape(1, 16, 16)
    assert np.array_equal(Preparation(size=16)(scan_of(grey * (white // 255), white=white)), grey)


@given(count=st.integers(1, 300), depth=st.integers(1, 100))
def test_each_place_holds_the_nearest_slice_and_none_is_stored_twice(count, depth):
    preparation = Preparation(depth=depth)
    picked = preparation.picked(count)
    assert len(picked) == min(count, depth)
    centres = (np.arange(depth) + 0.5) * count / depth
    assert np.abs(picked[preparation.positions(len(picked))] + 0.5 - centres).max() <= 0.5 + 1e-9


@pytest.mark.parametrize("scale", [1, 255, 1000, 30000])
def test_data_in_other_units_is_noticed_and_percentiles_rescue_it(scale):
    scan = scan_of((volume(shape=(4, 32, 32)) + 1000) / 1400 * scale)
    assert exposure(Preparation(size=32)(scan)) != "good"
    assert exposure(Preparation(size=32, window="percentile")(scan)) == "good"


def test_mri_with_slightly_negative_values_is_noticed():
    values = np.tile(np.array([-80, 0, 100, 900]), (2, 32, 8))
    assert exposure(Preparation(size=32)(scan_of(values))) == "poor"


@pytest.mark.parametrize("window", ["liver", [400, -1000], [1], 5, ["a", "b"]])
def test_a_bad_window_is_refused(window):
    with pytest.raises(UserError, match="soft_tissue"):
        Preparation(window=window)
