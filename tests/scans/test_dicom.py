import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from support import volume, write_dicom, write_nifti

from slicestack.errors import UserError
from slicestack.scans.find import find_scans
from slicestack.scans.read import read_scan


@pytest.mark.parametrize(
    "syntax", [None, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
)
def test_a_series_is_ordered_by_position(tmp_path, syntax):
    values = volume(shape=(5, 60, 50))
    scan = read_scan(write_dicom(tmp_path, values, "cabed", syntax, PatientID="007"))
    assert np.array_equal(scan.voxels, values)
    assert (scan.spacing, scan.patient, scan.modality) == ((2.5, 0.7, 0.5), "007", "CT")


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (
            uid.JPEGLosslessSV1,
            lambda a: imagecodecs.jpeg8_encode(a.view("u2"), lossless=True, bitspersample=16),
        ),
        (uid.JPEGLSLossless, lambda a: imagecodecs.jpegls_encode(a.view("u2"))),
        (
            uid.JPEG2000Lossless,
            lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k", reversible=True),
        ),
        (uid.HTJ2KLossless, lambda a: imagecodecs.htj2k_encode(a, reversible=True)),
    ],
)
def test_compressed_signed_values_keep_their_sign(tmp_path, syntax, encode):
    write_dicom(tmp_path, volume())
    for index, plane in enumerate(volume()):
        file = tmp_path / f"{index}.dcm"
        dataset = pydicom.dcmread(file)
        dataset.PixelRepresentation, dataset.RescaleIntercept = 1, 0
        dataset.PixelData = encapsulate([bytes(encode(plane))])
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.save_as(file)
    assert np.array_equal(read_scan(tmp_path).voxels, volume())


def test_each_slice_has_its_own_rescale_and_nothing_overflows(tmp_path):
    slopes = [1, 40, 0.5]
    write_dicom(
        tmp_path, np.full((3, 4, 4), 1), RescaleSlope=slopes.__getitem__, RescaleIntercept=0
    )
    assert read_scan(tmp_path).voxels[:, 0, 0].tolist() == [1025, 41000, 512.5]


def test_scouts_captures_and_stray_files_are_passed_over(tmp_path):
    write_dicom(
        tmp_path / "a/b/axial", volume(), SeriesInstanceUID="", SeriesNumber=2, StudyInstanceUID="1"
    )
    write_dicom(tmp_path / "a/scout", volume(1), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write_dicom(tmp_path / "dose", volume(2), SOPClassUID=uid.SecondaryCaptureImageStorage)
    (tmp_path / "notes.txt").write_text("hello")
    assert np.array_equal(read_scan(tmp_path).voxels, volume())


def test_without_positions_numbers_give_the_order(tmp_path):
    write_dicom(
        tmp_path, volume(), "cabed", ImagePositionPatient=None, InstanceNumber=lambda n: n + 1
    )
    scan = read_scan(tmp_path)
    assert np.array_equal(scan.voxels, volume())
    assert "no positions" in scan.notes[0]


@pytest.mark.parametrize("kept", [0, 100, 150, 400, 600, -20])
@pytest.mark.parametrize("name", ["2.dcm", "IM2"])
def test_a_truncated_slice_is_never_skipped(tmp_path, kept, name):
    write_dicom(tmp_path, volume(), names=[name.replace("2", str(n)) for n in range(5)])
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:kept])
    with pytest.raises(UserError, match=name):
        read_scan(tmp_path)


def test_a_study_is_one_scan_and_a_folder_of_studies_is_many(tmp_path):
    for series in ("soft", "sharp"):
        write_dicom(tmp_path / "p1" / series, volume(), StudyInstanceUID="1.2")
    write_dicom(tmp_path / "p2/2020", volume())
    write_dicom(tmp_path / "p2/2021", volume())
    write_nifti(tmp_path / "more/x.nii.gz", volume())
    (tmp_path / "README.txt").write_text("hello")
    found = [scan.relative_to(tmp_path).as_posix() for scan in find_scans(tmp_path)]
    assert found == ["more/x.nii.gz", "p1", "p2/2020", "p2/2021"]
