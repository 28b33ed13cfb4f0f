import json
import shutil
from itertools import permutations, product

import nibabel
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slicestack.errors import UserError
from slicestack.scans.prepare import Preparation
from slicestack.scans.read import read_scan

REASONS = {
    "chest_study": "2 series",
    "one_position": "different images at one position",
    "time_series.nii.gz": "four dimensions",
    "two_orientations": "two orientations",
}
ORDERS = [
    np.array([*zip(axes, flips, strict=True)])
    for axes in permutations(range(3))
    for flips in product((1, -1), repeat=3)
]


@pytest.fixture(scope="module")
def chest(real_data):
    return read_scan(real_data / "scans/chest_study/soft")


def test_every_expected_scan_is_read_to_its_values_or_refused(real_data):
    for name, expected in json.loads((real_data / "scans/expected.json").read_text()).items():
        if "refuse" in expected:
            with pytest.raises(UserError, match=REASONS[name]):
                read_scan(real_data / "scans" / name)
            continue
        voxels = read_scan(real_data / "scans" / name).voxels
        assert sorted(voxels.shape) == expected["sides"], name
        assert (voxels.min(), voxels.max()) == (expected["min"], expected["max"]), name
        assert voxels.mean() == pytest.approx(expected["mean"], abs=1e-3), name


def test_all_codecs_give_the_reference_fingerprint(real_data):
    scans = sorted((real_data / "scans").glob("codec_*"))
    assert len(scans) == 5
    assert len({read_scan(scan).fingerprint() for scan in scans}) == 1


def test_a_series_is_chosen_by_description_number_or_uid(real_data, chest):
    study = real_data / "scans/chest_study"
    uid = pydicom.dcmread(study / "soft/1-01.dcm").SeriesInstanceUID
    for wanted in ("b40F", "3", uid):
        assert read_scan(study, wanted).fingerprint() == chest.fingerprint()
    with pytest.raises(UserError, match=r"(?s)no series like.*B70f"):
        read_scan(study, "bone")


def test_the_chest_is_seen_as_a_radiologist_sees_it(chest):
    """Head first, the spine at the bottom, and the liver on the left of the picture."""
    bone_rows = np.nonzero(chest.voxels[15, :400, 226:286] > 300)[0]
    assert np.median(bone_rows) > 256
    soft = (chest.voxels[20] > 20) & (chest.voxels[20] < 120)
    assert soft[:, :256].sum() > 1.3 * soft[:, 256:].sum()
    lung = ((chest.voxels > -950) & (chest.voxels < -600))[:, 200:330, 130:380].mean(axis=(1, 2))
    assert lung[:15].mean() > 2 * lung[22:].mean()


def test_shuffled_names_and_numbers_and_a_duplicate_change_nothing(real_data, chest, tmp_path):
    files = sorted((real_data / "scans/chest_study/soft").iterdir())
    for number, file in zip(np.random.default_rng(0).permutation(len(files)), files, strict=True):
        dataset = pydicom.dcmread(file)
        dataset.InstanceNumber = int(number)
        dataset.save_as(tmp_path / f"IM{number}")
    shutil.copy(tmp_path / "IM3", tmp_path / "IM3 copy")
    scan = read_scan(tmp_path)
    assert (scan.fingerprint(), scan.spacing) == (chest.fingerprint(), chest.spacing)


@given(order=st.sampled_from(ORDERS), dtype=st.sampled_from([np.int16, np.float32]))
def test_nifti_in_any_axis_order_equals_the_dicom(chest, tmp_path_factory, order, dtype):
    file = tmp_path_factory.getbasetemp() / "reordered.nii"
    image = nibabel.Nifti1Image(chest.to_source(chest.voxels).astype(dtype), chest.affine)
    image.as_reoriented(order).to_filename(file)
    scan, prepare = read_scan(file), Preparation(size=64, depth=8)
    assert scan.fingerprint() == chest.fingerprint()
    assert np.array_equal(prepare(scan), prepare(chest))


def test_all_48_axis_orders_go_there_and_back(chest, tmp_path):
    part = chest.voxels[10:14, 200:206, 300:305]
    image = nibabel.Nifti1Image(chest.to_source(part), chest.affine)
    for order in ORDERS:
        turned = image.as_reoriented(order)
        turned.to_filename(tmp_path / "part.nii")
        scan = read_scan(tmp_path / "part.nii")
        assert np.array_equal(scan.voxels, part)
        assert scan.spacing == chest.spacing
        assert np.array_equal(scan.to_source(part), turned.dataobj)
