"""The paper's recipe, the default and each of its parts, by 3-fold cross-validation.

    python -m benchmarks.accuracy DATA [--folder DIR] [--jobs N]

DATA holds lidc/labels.csv and scans/chest_study. The same command resumes an interrupted study.
"""

import argparse
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.running import TRAIN, last_counts, print_markdown, timed
from slicestack import Predictor
from slicestack.cohort.cases import grouped
from slicestack.cohort.table import read_table
from slicestack.evaluation.comparison import Method, Run
from slicestack.evaluation.comparison_views import estimate_text
from slicestack.parallel import cores
from slicestack.spreadsheet import write_csv

PAPER, DEFAULT = "paper's recipe", "default"
SEEDS = {
    PAPER: (PAPER, "paper's, seed 1", "paper's, seed 2"),
    DEFAULT: (DEFAULT, "seed 1", "seed 2"),
}
RECIPES = {
    **{
        name: f"experiment=paper encoder=resnet18 slice.epochs=12 seed={seed}"
        for seed, name in enumerate(SEEDS[PAPER])
    },
    DEFAULT: "",
    "seed 1": "seed=1",
    "seed 2": "seed=2",
    "2 epochs": "slice.epochs=2",
    "no masks": "slice.masks=false",
    "no multi-instance loss": "slice.masks=false slice.multi_instance=false",
    "with masks": "slice.masks=true",
    "no outlines": "slice.outlines=false",
    "with masks, no outlines": "slice.masks=true slice.outlines=false",
    "a tenth of the masks": "data.columns.mask=few",
    "a tenth of the masks, no extra turns": "data.columns.mask=few slice.masked_share=0",
    "no crop": "data.crop=false",
    "no centring": "slice.centred=false",
    "no averaging": "slice.averaged=false",
    "kernel augmentation": "augment.kernel=1",
    "contrastive pretraining": "contrastive.epochs=1",
    "no histograms": "embedding.histograms=false",
    "no lesion histograms": "embedding.lesions=false",
    "histograms at the plain rate": "aggregate.histogram_lr_factor=1",
    "no frozen copy": "embedding.frozen=false",
    "no mirroring": "embedding.mirror=false",
    "last stage only": "embedding.stages=1",
    "plain embedding": "embedding=plain",
    "no slice head": "aggregate.slice_head=false",
    "fine-tuning": "stage=finetune",
    "attention": "aggregator=attention",
    "transformer": "aggregator=transformer",
    "clinical columns": "data.clinical=[noise]",
}
BOTH = (*SEEDS[PAPER], *SEEDS[DEFAULT])
FEW_MASKS = ("a tenth of the masks", "a tenth of the masks, no extra turns")
WITH_MASKS = ("no masks", "no outlines", "no lesion histograms", "no centring", "no averaging")
# These reuse the default's encoder.
ENCODER_PARTS = ("no frozen copy", "no mirroring", "last stage only")
EMBEDDINGS = ("no histograms", "histograms at the plain rate", *ENCODER_PARTS, "plain embedding")
LATER = (*EMBEDDINGS, "no slice head", "fine-tuning", "attention", "transformer")
STUDIES = {
    "LIDC": [*BOTH, "2 epochs", *FEW_MASKS, *WITH_MASKS, *LATER],
    "LIDC, 100 scans": [*BOTH, *WITH_MASKS, *EMBEDDINGS, "no slice head"],
    "hard phantom (synthetic)": [
        PAPER,
        *SEEDS[DEFAULT],
        "no crop",
        "no centring",
        "no averaging",
        "no multi-instance loss",
        "with masks",
        "with masks, no outlines",
        "kernel augmentation",
        "contrastive pretraining",
        *LATER,
    ],
    "LIDC, shuffled labels": [
        name
        for name in RECIPES
        if name not in ("2 epochs", "no crop", FEW_MASKS[1], *ENCODER_PARTS)
        if "seed" not in name and "with masks" not in name
    ],
}
# Few users have a mask for every scan, so the phantom's are used only where a row says so.
HARD = (
    "data.phantom.scans=180 data.phantom.slices=[12,12] data.phantom.difficulty=0.7 "
    "data.phantom.seed=1 data.size=64 data.depth=12 slice.masks=false"
)


def cohorts(data: Path, folder: Path) -> dict[str, list[str]]:
    """Each study's overrides. The cut and the shuffled table are drawn by seed."""
    entries = read_table(data / "lidc/labels.csv").entries
    random = np.random.default_rng(0)
    patients = list(grouped(entries, lambda entry: entry.patient).values())
    mixed = [entry for number in random.permutation(len(patients)) for entry in patients[number]]
    tables = {
        "whole": (entries, [entry.label for entry in entries]),
        "cut": (mixed[:100], [entry.label for entry in mixed[:100]]),
        "shuffled": (mixed[:240], random.permutation([e.label for e in mixed[:240]]).tolist()),
    }
    found = []
    for name, (own, labels) in tables.items():
        few = ["" if number % 10 else entry.mask for number, entry in enumerate(own)]
        rows = [
            (entry.path, label, entry.patient, entry.mask, round(random.normal(), 3), rare)
            for entry, label, rare in zip(own, labels, few, strict=True)
        ]
        header = ("scan", "label", "patient", "mask", "noise", "few")
        write_csv(folder / f"{name}.csv", [header, *rows])
        found.append(
            ["data=table", f"data.labels={folder / name}.csv", "data.size=64", "data.depth=8"]
        )
    small = ["data.size=32", "data.depth=4", "trainer.max_epochs=2"]
    return dict(zip(STUDIES, [*found[:2], HARD.split(), found[2] + small], strict=True))


def run_folder(folder: Path, study: str, recipe: str) -> Path:
    return folder.joinpath(*(re.sub(r"\W+", "-", name).strip("-") for name in (study, recipe)))


def table(folder: Path) -> Iterator[list[str]]:
    yield [
        "cohort",
        "recipe",
        "AUROC",
        "against the paper's",
        "against the default",
        "seconds a fold",
    ]
    for study, recipes in STUDIES.items():
        runs = {name: Run(run_folder(folder, study, name)) for name in recipes}
        methods = {}
        for name, run in runs.items():
            methods[name] = Method(name, [run])
            for recipe, seeds in SEEDS.items():
                if name == seeds[-1]:
                    mean = f"{recipe}, mean of 3 seeds"
                    methods[mean] = Method(mean, [runs[seed] for seed in seeds])
        paper = methods.get(f"{PAPER}, mean of 3 seeds", methods[PAPER])
        for name, method in methods.items():
            auroc = method.test("auroc")
            gains = [
                ""
                if name.startswith(("paper's", base.name))
                else estimate_text(auroc - base.test("auroc"), "+")
                for base in (paper, methods[DEFAULT])
            ]
            yield [study, name, estimate_text(auroc), *gains, f"{method.seconds:.0f}"]


def kernel_gaps(data: Path, folder: Path) -> Iterator[list[str]]:
    yield ["model of the hard phantom", "soft kernel", "sharp kernel", "gap", "gap in log-odds"]
    for recipe in (DEFAULT, "kernel augmentation", "no histograms"):
        predictor = Predictor.load(run_folder(folder, "hard phantom (synthetic)", recipe))
        series = (data / "scans/chest_study" / kernel for kernel in ("soft", "sharp"))
        chances = np.array([predictor.predict(scan).probabilities["covid"] for scan in series])
        figures = (*chances, np.ptp(chances), np.ptp(np.log(chances / (1 - chances))))
        yield [recipe, *(f"{figure:.3f}" for figure in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--folder", type=Path, default=Path("work/benchmarks/accuracy"))
    parser.add_argument("--jobs", type=int, default=2, help="runs at once, sharing the cores")
    options = parser.parse_args()
    data, folder = options.data.resolve(), options.folder.resolve()
    overrides = cohorts(data, folder)
    os.environ["OMP_NUM_THREADS"] = str(max(1, cores() // options.jobs))

    def run(job: tuple[str, str]) -> None:
        study, recipe = job
        if not ((place := run_folder(folder, *job)) / "metrics.json").exists():
            common = ("split.folds=3", "logger=csv", f"work_dir={folder}", f"run_dir={place}")
            cost = timed(*TRAIN, *last_counts(*overrides[study], *RECIPES[recipe].split(), *common))
            print(f"{study}, {recipe}: {cost.seconds:.0f} s", flush=True)

    jobs = [(study, recipe) for study, recipes in STUDIES.items() for recipe in recipes]
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(run, sorted(jobs, key=lambda job: job[1] in LATER)))
    print_markdown(list(table(folder)))
    print_markdown(list(kernel_gaps(data, folder)))


if __name__ == "__main__":
    main()
