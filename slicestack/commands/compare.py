from argparse import Namespace

from slicestack.evaluation.comparison import compare, find_runs
from slicestack.evaluation.comparison_views import save, show


def run(options: Namespace) -> None:
    blocks = compare(find_runs(options.runs), options.against)
    show(blocks, options.against)
    if options.output:
        save(blocks, options.output, options.against)
