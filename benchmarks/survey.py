"""Each command and stage on its own, on small and large input."""

from functools import partial

from benchmarks import cohorts
from benchmarks.bench import Bench, Rows, alone, seconds
from benchmarks.running import SLICESTACK, TRAIN, timed
from slicestack.evaluation.intervals import summarise
from slicestack.evaluation.predictions import Predictions
from slicestack.spreadsheet import write_csv

TINY_ENCODER = ("encoder.name=test_resnet", "encoder.pretrained=false")


def commands(bench: Bench) -> Rows:
    (model, _), scan, thin = bench.default, bench.scans[0], cohorts.thin(bench.folder)
    unseen = bench.scratch / "unseen.csv"
    write_csv(unseen, [("scan", "label"), *((s, n % 2) for n, s in enumerate(bench.scans[8:]))])
    dicom, png = (cohorts.as_slices(bench.scans, bench.folder, kind) for kind in ("dcm", "png"))
    explain = ("--explain", bench.scratch / "explained")
    words: dict[str, list[object]] = {
        "--help": ["--help"],
        "inspect": ["inspect", scan],
        "inspect, DICOM": ["inspect", bench.data / "scans/chest_study/soft"],
        "inspect, 600 slices": ["inspect", thin],
        "check, 20 scans": ["check", bench.table.with_name("all.csv")],
        "check, 20 DICOM series": ["check", dicom],
        "check, 20 PNG folders": ["check", png],
        "predict, 20 DICOM series": ["predict", model, dicom],
        "predict, 20 PNG folders": ["predict", model, png],
        "predict, 600 slices": ["predict", model, thin],
        "predict, 4 scans of 600 slices": ["predict", model, *[thin] * 4],
        "predict --explain": ["predict", model, scan, *explain],
        "predict --explain, 600 slices": ["predict", model, thin, *explain],
        "evaluate, 12 scans": ["evaluate", model, unseen, "--output", bench.scratch / "scored"],
        "compare, with plot": ["compare", model, "--output", bench.scratch / "compared"],
    }
    for name, own in words.items():
        yield alone(name, timed(*SLICESTACK, *own))
    yield alone("a config error", timed(*TRAIN, "slice.lr=fast", fails=True))


def runs(bench: Bench) -> Rows:
    """The default recipe on 8 scans, with stage 1 cut to one epoch."""
    yield alone("a first run", bench.default[1])
    again = (*TRAIN, "-m", *bench.cohort, "stage=aggregate")
    one, six = (timed(*again, seeds) for seeds in ("seed=1", "seed=2,3,4,5,6,7"))
    yield alone("stage 2 again, with warm caches", one)
    yield alone("each further job of a sweep", f"{(six.seconds - one.seconds) / 5:.2f} s")


def growth(bench: Bench) -> Rows:
    """Tiny scans and a tiny encoder, so that only the cost of the cohort's size shows."""
    tiny = (*TINY_ENCODER, "data.size=32", "data.depth=4", "trainer.max_epochs=1", "logger=csv")
    for scans in (1110, 11100):
        work = bench.scratch / str(scans)
        cohort = ("data=table", f"data.labels={cohorts.many(bench.folder, scans)}")
        for name in ("a whole run", "a second run"):
            cost = timed(*TRAIN, *cohort, *tiny, f"work_dir={work}", f"run_dir={work / name}")
            yield alone(f"{name} on {scans:,} tiny scans", cost)
        tested = Predictions.read(work / name / "predictions.csv").on("test")
        spent = seconds(partial(summarise, tested))
        yield alone(f"the bootstrap of {len(tested.rows):,} test scans", f"{spent:.2f} s")


def mosmed_size(bench: Bench) -> Rows:
    """1,110 full-size scans at 224 px. A whole run of the default would take a CPU hours."""
    table = cohorts.whole(bench.folder, bench.data)
    yield alone(
        "check, 1,110 scans", timed(*SLICESTACK, "check", table, "--work-dir", bench.scratch)
    )
    cohort = (*TRAIN, "data=table", f"data.labels={table}", f"work_dir={bench.scratch}")
    yield alone("the default's first minute on them", timed(*cohort, stop_after=60))
    yield alone(
        "a whole run with a tiny encoder, one epoch a stage",
        timed(*cohort, *TINY_ENCODER, "trainer.max_epochs=1"),
    )
