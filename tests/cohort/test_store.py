import os
from unittest.mock import patch

import numpy as np
import pytest
import SimpleITK
from support import volume, write_dicom, write_nifti

from slicestack.cohort.store import SliceStore
from slicestack.files import atomic
from slicestack.scans.prepare import Preparation
from slicestack.scans.read import read_scan


def served(tmp_path, path, **settings):
    store = SliceStore(tmp_path / "cache", Preparation(**{"size": 16, "depth": 4} | settings))
    slices = store.slices(store.add(path))
    assert np.array_equal(slices, store.preparation(read_scan(path)))
    return slices.tobytes()


def test_a_scan_is_decoded_once(tmp_path):
    file = write_nifti(tmp_path / "a.nii", volume())
    first = served(tmp_path, file)
    with patch("slicestack.cohort.facts.read_scan", side_effect=AssertionError):
        assert served(tmp_path, file) == first


def test_a_changed_setting_is_never_served_stale(tmp_path):
    file = write_nifti(tmp_path / "a.nii", volume())
    changes = [{}, {"size": 20}, {"depth": 3}, {"window": "brain"}, {"window": (-1000, 300)}]
    assert len({served(tmp_path, file, **change) for change in changes}) == len(changes)


def test_a_changed_file_is_noticed_even_with_its_size_and_time_kept(tmp_path):
    file = write_nifti(tmp_path / "a.nii", volume())
    before, stat = served(tmp_path, file), file.stat()
    write_nifti(file, volume(1))
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert served(tmp_path, file) != before


def test_a_change_in_any_of_a_scans_files_is_noticed(tmp_path):
    series = write_dicom(tmp_path / "series", volume())
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(volume()), tmp_path / "a.mhd")
    before = [served(tmp_path, path) for path in (series, tmp_path / "a.mhd")]
    (series / "0.dcm").unlink()
    (tmp_path / "a.raw").write_bytes(volume(1).tobytes())
    assert not {served(tmp_path, path) for path in (series, tmp_path / "a.mhd")} & set(before)


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    def write_half():
        with atomic(tmp_path / "file") as draft:
            draft.write_text("half")
            raise OSError("No space left on device")

    (tmp_path / "file").write_text("whole")
    with pytest.raises(OSError, match="No space"):
        write_half()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["whole"]
