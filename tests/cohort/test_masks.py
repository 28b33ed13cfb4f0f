import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write_nifti

from slicestack.cohort.audit import audit_stored
from slicestack.cohort.entries import Entry, Listing
from slicestack.cohort.store import SliceStore
from slicestack.errors import UserError
from slicestack.scans.prepare import Preparation

CROPPING = Preparation(size=32, depth=3, crop=True)


def study(folder, row=40, column=30):
    """A body off the centre, with one bright lesion on its second picked slice, and the mask."""
    mask = np.zeros((6, 128, 128), np.uint8)
    mask[3, row : row + 16, column : column + 12] = 2
    voxels = np.full(mask.shape, -1000, np.int16)
    voxels[:, 30:100, 10:90] = -300
    voxels[mask > 0] = 400
    return write_nifti(folder / "scan.nii", voxels), write_nifti(folder / "mask.nii", mask)


def stored(folder, scan, mask):
    store = SliceStore(folder / "cache", CROPPING)
    facts = store.add(scan)
    return store, facts, store.add_mask(mask, facts)


@given(st.integers(36, 78), st.integers(16, 72), st.sampled_from(["RAS", "LPS", "PIR"]))
def test_an_outline_lies_on_its_lesion_however_the_mask_is_saved(
    tmp_path_factory, row, column, axes
):
    folder = tmp_path_factory.mktemp("study")
    scan, mask = study(folder, row, column)
    image, turns = nibabel.load(mask), nibabel.orientations
    turn = turns.ornt_transform(turns.io_orientation(image.affine), turns.axcodes2ornt(axes))
    image.as_reoriented(turn).to_filename(folder / "turned.nii")
    store, facts, marks = stored(folder, scan, folder / "turned.nii")
    assert facts.frame[1][1] < 100
    assert marks.lesions == [False, True, False]
    brightness = store.slices(facts).reshape(3, 16, 2, 16, 2).mean(axis=(2, 4))
    lesion = (2 * brightness - 255).clip(0)
    assert np.abs(store.outlines(facts, marks.outlines) - lesion).max() < 4


def test_a_mask_without_its_scans_header_gives_slice_labels_alone(tmp_path):
    scan, mask = study(tmp_path)
    values = np.asarray(nibabel.load(mask).dataobj)[..., ::-1]
    nibabel.Nifti1Image(values, np.eye(4)).to_filename(tmp_path / "bare.nii")
    marks = stored(tmp_path, scan, tmp_path / "bare.nii")[2]
    assert (marks.lesions, marks.outlines) == ([False, True, False], "")
    entry = Entry(name="first", path=scan, label="ill", mask=tmp_path / "bare.nii")
    found = audit_stored(Listing(tmp_path, [entry]), SliceStore(tmp_path / "cache", CROPPING))
    assert any("The masks of first have another pixel spacing" in note for note in found.notes)


def test_outlines_follow_a_redrawn_mask_and_a_lost_array_is_made_again(tmp_path):
    scan, mask = study(tmp_path)
    store, facts, first = stored(tmp_path, scan, mask)
    (store.folder / f"{first.outlines}.uint8").unlink()
    assert store.outlines(facts, store.add_mask(mask, facts).outlines).any()
    study(tmp_path, column=50)
    assert store.add_mask(mask, facts).outlines != first.outlines


def test_a_mask_of_another_shape_is_refused(tmp_path):
    scan, mask = study(tmp_path)
    write_nifti(mask, np.ones((6, 64, 64), np.uint8))
    with pytest.raises(UserError, match=r"mask\.nii has the shape \(6, 64, 64\)"):
        stored(tmp_path, scan, mask)
