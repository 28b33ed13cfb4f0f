import csv
import io
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slicestack.cohort.folders import read_folders, read_mosmed
from slicestack.cohort.published import with_published_split
from slicestack.cohort.table import read_table
from slicestack.errors import UserError

ROWS = [["scans/a, b.nii", "None", "007"], ["scans/ü.nii", "NA", "7"]]


def cells(listing):
    assert not listing.faults
    folder = listing.source.parent
    return [[e.path.relative_to(folder).as_posix(), e.label, e.patient] for e in listing.entries]


@given(
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    header=st.sampled_from([["scan", "label", "patient"], [" SCAN ", "Label", "Patient ID"]]),
    title=st.sampled_from([[], [["My cohort, 2020; final"], []], [["sep=;"]]]),
    gaps=st.sampled_from([[], [[]], [["", "", ""]]]),
    slash=st.sampled_from("/\\"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_every_way_of_saving_gives_the_same_cohort(
    tmp_path_factory, separator, ending, encoding, header, title, gaps, slash, quoting
):
    rows = [[row[0].replace("/", slash), *row[1:]] for row in ROWS]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([*title, header, rows[0], *gaps, rows[1], *gaps])
    file = tmp_path_factory.getbasetemp() / "saved.csv"
    file.write_bytes(text.getvalue().encode(encoding))
    assert cells(read_table(file)) == ROWS


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this cohort"])
    sheet = book.create_sheet()
    for row in (["Title"], [], ["Scan", "Label", "Patient"], ["a.nii", 1.0, 7]):
        sheet.append(row)
    sheet["C4"].number_format = "000"
    book.save(tmp_path / "labels.xlsx")
    assert cells(read_table(tmp_path / "labels.xlsx")) == [["a.nii", "1", "007"]]


def test_columns_can_be_mapped_and_ignored(tmp_path):
    (tmp_path / "t.csv").write_text("file,diagnosis,label,patient\na.nii,ill,x,p\n")
    columns = {"scan": "File", "label": "diagnosis", "patient": None}
    assert cells(read_table(tmp_path / "t.csv", columns)) == [["a.nii", "ill", ""]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no column named scan"),
        (b"scan;diagnosis\na;b", "no column named label; it has 'scan', 'diagnosis'"),
        (b"scan,label,Label\na,b,c", "two columns named label"),
        (b"scan,label\n", "no rows"),
        ("scan,label\nü,1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_unreadable_table_names_the_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(UserError, match=rf"t\.csv.*{cause}"):
        read_table(tmp_path / "t.csv")


def test_every_bad_row_is_listed(tmp_path):
    (tmp_path / "t.csv").write_text(
        'scan,label,split\na,,train\nb,1,dev\nc,1,test,x\nd,"1\ne,1,test'
    )
    faults = read_table(tmp_path / "t.csv").faults
    causes = ["2: the label is empty", "3: the split is 'dev'", "4: it has more", "5: a cell runs"]
    assert [cause in fault for cause, fault in zip(causes, faults, strict=True)] == [True] * 4


def test_mosmeds_registry_is_a_table_and_takes_the_published_split(real_data):
    registry = read_table(real_data / "mosmed/dataset_registry.xlsx")
    assert registry.entries[0].path == real_data / "mosmed/studies/CT-0/study_0001.nii.gz"
    assert sum(entry.label == "CT-1" for entry in registry.entries) == 684
    assert sum(entry.mask is not None for entry in registry.entries) == 50
    sides = [
        e.split for e in with_published_split(registry, real_data / "mosmed/studies.csv").entries
    ]
    assert (sides.count("train"), sides.count("test")) == (779, 331)


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x")


def test_mosmed_is_found_at_any_depth_and_split_by_he_et_als_files(tmp_path):
    studies = ["x/studies/CT-0/study_0001.nii.gz", "x/studies/CT-1/study_0002.nii.gz"]
    stray = ["x/masks/study_0002_mask.nii.gz", "x/studies/CT-0/._study_0001.nii.gz", "x/README.md"]
    touch(tmp_path, *studies, *stray)
    cohort = read_mosmed(tmp_path)
    assert [(e.name, e.mask) for e in cohort.entries] == [
        (studies[0], None),
        (studies[1], tmp_path / stray[0]),
    ]
    for side, name in (("train", "study_0002.nii"), ("test", "study_0001.nii.gz")):
        (tmp_path / f"nii_{side}.json").write_text(json.dumps({"CT": {"p": {"s": [name]}}}))
    split = with_published_split(cohort, tmp_path / "nii_test.json")
    assert [entry.split for entry in split.entries] == ["test", "train"]


def test_class_folders_drop_nothing_silently(tmp_path):
    touch(tmp_path, "a/1.nii", "a/2/1.png", "a/2/2.png", "a/3.zip", "a/4/x.zip", "b/loose.png")
    cohort = read_folders(tmp_path)
    assert [entry.name for entry in cohort.entries] == ["a/1.nii", "a/2", "a/4"]
    assert "3.zip" in cohort.notes[0]
    assert "b holds no scans" in cohort.faults[0]
