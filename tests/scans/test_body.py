from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slicestack.cohort.phantom import Phantom
from slicestack.scans.body import WHOLE
from slicestack.scans.prepare import Preparation
from slicestack.scans.read import read_scan
from slicestack.scans.scan import Scan

CROPPING = Preparation(size=32, depth=4, crop=True)


def scan_of(voxels):
    return Scan.orient(Path("scan"), voxels.T, np.diag([-2, -2, -5, 1]))


def block(rows, columns, around=-1000):
    voxels = np.full((4, 192, 192), around, np.int16)
    voxels[:, rows, columns] = 40
    return voxels


@given(*[st.integers(0, 50)] * 2, *[st.integers(130, 160)] * 2)
def test_the_frame_holds_all_of_the_body_and_little_else(top, left, bottom, right):
    voxels = block(slice(top, bottom), slice(left, right))
    voxels[:, 170:173] = voxels[:, 173:190, 90:110] = 300  # A couch, and its rail.
    rows, columns = CROPPING.frame(scan_of(voxels))
    assert CROPPING.frame(scan_of(np.asfortranarray(voxels))) == (rows, columns)
    margins = (top - rows.start, left - columns.start, rows.stop - bottom, columns.stop - right)
    assert 0 <= min(margins) <= max(margins) <= 6


@pytest.mark.parametrize(
    "scan",
    [
        pytest.param(scan_of(block(slice(40, 150), slice(40, 150))[:, ::5, ::5]), id="a cut-out"),
        pytest.param(scan_of(block(slice(40, 150), slice(40, 150), -850)), id="a mass in lung"),
        pytest.param(scan_of(block(slice(90, 120), slice(90, 120))), id="one small thing"),
        pytest.param(scan_of(block(slice(0), slice(0))), id="air"),
    ],
)
def test_what_is_no_body_stays_whole(scan):
    assert np.array_equal(CROPPING(scan), Preparation(size=32, depth=4)(scan))


def test_segmented_lungs_stay_whole():
    values = Phantom(size=128).draw(1, 4)[0].T
    body = scan_of(values)
    lungs = np.where(values < -200, values, -1000).astype(np.int16)
    assert CROPPING.frame(body) != WHOLE
    assert CROPPING.frame(scan_of(lungs)) == WHOLE


def test_a_real_chest_loses_its_couch_alike_in_both_kernels(real_data):
    folder = real_data / "scans/chest_study"
    soft, sharp = (CROPPING.frame(read_scan(folder / kernel)) for kernel in ("soft", "sharp"))
    assert soft == sharp
    assert 40 <= soft[0].start <= 63 < 400 <= soft[0].stop <= 450
