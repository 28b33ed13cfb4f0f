import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK
from PIL import Image
from support import volume, write_nifti

from slicestack.errors import UserError
from slicestack.scans.read import read_scan


def convert(tmp_path, name):
    source = write_nifti(tmp_path / "source.nii", volume())
    SimpleITK.WriteImage(SimpleITK.ReadImage(source), tmp_path / name)
    return tmp_path / name


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.nhdr", "a.mha", "a.mhd"])
def test_volume_formats_agree(tmp_path, name):
    scan = read_scan(convert(tmp_path, name))
    assert np.array_equal(scan.voxels, volume())
    assert scan.spacing == (2.5, 0.7, 0.5)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.9])
def test_a_truncated_file_is_an_error_that_names_it(tmp_path, name, kept):
    file = convert(tmp_path, name)
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(UserError, match=name):
        read_scan(file)


def test_a_wrong_gzip_checksum_is_noticed(tmp_path):
    file = write_nifti(tmp_path / "a.nii.gz", volume(shape=(9, 200, 200)))
    content = bytearray(file.read_bytes())
    content[-6] ^= 1
    file.write_bytes(content)
    with pytest.raises(UserError, match="damaged"):
        read_scan(file)


def test_nifti_2_upper_case_big_endian_and_a_fourth_axis_of_one(tmp_path):
    file = write_nifti(tmp_path / "a.nii.gz", volume()[None], nibabel.Nifti2Image)
    assert np.array_equal(read_scan(file.rename(tmp_path / "A.NII.GZ")).voxels, volume())
    header = nibabel.Nifti1Header(endianness=">")
    nibabel.Nifti1Image(volume().T, np.diag([-1, -1, -1, 1]), header).to_filename(
        tmp_path / "b.nii"
    )
    assert np.array_equal(read_scan(tmp_path / "b.nii").voxels, volume())


def test_the_slope_is_applied_once(tmp_path):
    image = nibabel.Nifti1Image(np.full((4, 4, 2), 40000, np.uint16), np.eye(4))
    image.header.set_slope_inter(0.5, -1024.25)
    image.to_filename(tmp_path / "a.nii")
    assert np.all(read_scan(tmp_path / "a.nii").voxels == 18975.75)


def test_nan_becomes_the_lowest_value(tmp_path):
    values = volume() + np.float32(0.5)
    values[1, 2, 3] = np.nan
    voxels = read_scan(write_nifti(tmp_path / "a.nii", values)).voxels
    assert voxels[1, 2, 3] == np.nanmin(values)


def test_a_huge_header_is_refused_unread(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((10000, 10000, 10000))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    (tmp_path / "a.mhd").write_text(
        "NDims = 3\nDimSize = 10000 10000 10000\nElementType = MET_SHORT\nElementDataFile = a.raw\n"
    )
    for name in ("a.nii.gz", "a.mhd"):
        with pytest.raises(UserError, match="claims 10000 x 10000 x 10000"):
            read_scan(tmp_path / name)


@pytest.mark.parametrize(
    ("suffix", "dtype"), [("png", np.uint8), ("PNG", np.uint16), ("tif", np.uint16)]
)
def test_pictures_keep_their_depth_and_natural_order(tmp_path, suffix, dtype):
    values = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (11, 6, 8), dtype)
    for number, plane in enumerate(values):
        Image.fromarray(plane).save(tmp_path / f"slice{number}.{suffix}")
    (tmp_path / "._slice1.png").write_text("left by macOS")
    scan = read_scan(tmp_path)
    assert np.array_equal(scan.voxels, values)
    assert scan.white == np.iinfo(dtype).max


def test_colour_jpeg_is_read_as_grey_and_mixed_sizes_are_refused(tmp_path):
    Image.new("RGB", (8, 8), (100, 100, 100)).save(tmp_path / "1.jpg")
    assert np.all(read_scan(tmp_path).voxels == 100)
    Image.new("RGB", (9, 8)).save(tmp_path / "2.jpg")
    with pytest.raises(UserError, match=r"2\.jpg differs"):
        read_scan(tmp_path)


def test_a_multi_page_tiff_is_one_scan(tmp_path):
    values = (volume() + 1000).astype(np.uint16)
    first, *rest = map(Image.fromarray, values)
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    assert np.array_equal(read_scan(tmp_path / "a.tif").voxels, values)
