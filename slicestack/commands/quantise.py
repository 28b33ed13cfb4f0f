import tempfile
from argparse import Namespace
from pathlib import Path

from slicestack.cohort.caches import cache_folder
from slicestack.commands.options import cohort_of
from slicestack.inference.predictor import Predictor
from slicestack.inference.quantisation import quantise


def run(options: Namespace) -> None:
    predictor = Predictor.load(options.model, "cpu")
    cohort = cohort_of(options, predictor.manifest.clinical_columns)
    with tempfile.TemporaryDirectory() as scratch:
        cache = cache_folder(options.work_dir or Path(scratch))
        found = quantise(predictor, cohort, options.output, cache, options.series)
    synthetic = "synthetic " if predictor.manifest.synthetic else ""
    print(
        f"On {found.scans} {synthetic}validation scans, AUROC is {found.auroc_full:.4f} in full "
        f"and {found.auroc_int8:.4f} with int8.\n{found.same_prediction:.1%} of predictions agree; "
        f"probabilities differ by at most {found.largest_probability_gap:.3f}.\n"
        f"The int8 model is in {options.output}"
    )
