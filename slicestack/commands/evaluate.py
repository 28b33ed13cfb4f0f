from argparse import Namespace

from slicestack.commands.options import cohort_of
from slicestack.inference.external import evaluate
from slicestack.inference.predictor import Predictor


def run(options: Namespace) -> None:
    predictor = Predictor.load(options.model, options.device)
    cohort = cohort_of(options, predictor.manifest.clinical_columns)
    evaluate(predictor, cohort, options.output, options.series, options.typed)
