"""Reproduce the tables of Garg, Garg and Duncan (2025), and print their figures alongside.

    python -m benchmarks.paper_tables OUTPUT data=mosmed data.root=DIR [OVERRIDE...]

With split.file=PATH/nii_test.json it runs the main task on He et al.'s split instead.
The same command resumes an interrupted study.
"""

import sys
from pathlib import Path

from benchmarks.running import print_markdown, train
from slicestack.evaluation.comparison import Block, compare, find_runs
from slicestack.evaluation.comparison_views import markdown, save, show
from slicestack.files import write_text

TASKS = "covid_vs_none,mild_vs_none,moderate_vs_none,moderate_plus_vs_none"
# Balanced accuracy and accuracy in percent, as that paper prints them, by task and method.
PUBLISHED = {
    "covid_vs_none": {
        "mlp": "94.73 / 95.35",
        "gru": "- / 89.87",
        "densenet121": "- / 79.95",
        "resnet3d": "- / 79.95",
        "mc3": "- / 80.24",
    },
    "mild_vs_none": {"mlp": "74.03 / 84.57"},
    "moderate_vs_none": {"mlp": "86.00 / 90.79"},
}
CAVEAT = (
    "Published figures are on MosMed, on other splits. The paper's 94.73 / 95.35 is given for "
    "covid_vs_none; the figures are consistent with moderate_plus_vs_none."
)
HE_ET_AL = "On He et al.'s split of MosMed, the best published accuracy that we know is 88.09%."


def side_by_side(blocks: list[Block]) -> list[list[str]]:
    rows = [["task", "method", "here: balanced accuracy / accuracy", "published, on MosMed"]]
    for block in blocks:
        for method in block.methods:
            here = " / ".join(
                f"{100 * method.test(m).value:.2f}" for m in ("balanced_accuracy", "accuracy")
            )
            printed = PUBLISHED.get(block.task, {}).get(
                method.runs[0].record.method.split("-")[-1], ""
            )
            rows.append([block.task, method.name, here + " (synthetic)" * block.synthetic, printed])
    return rows


def main(output: str, *overrides: str) -> None:
    published_split = any(override.startswith("split.file=") for override in overrides)
    common = ("-m", f"task={'covid_vs_none' if published_split else TASKS}", f"run_dir={output}")
    train(*common, "experiment=paper", "aggregator=mlp,conv1d,gru,vote", *overrides)
    train(
        *common,
        "experiment=paper",
        "stage=volume",
        "network=plain,densenet121,resnet3d,mc3",
        *overrides,
    )
    train(*common, *overrides)
    blocks = compare(find_runs([Path(output)]))
    show(blocks)
    save(blocks, Path(output))
    rows, note = side_by_side(blocks), CAVEAT + f"\n{HE_ET_AL}" * published_split
    write_text(Path(output, "paper_tables.md"), f"{markdown(rows)}\n{note}\n")
    print_markdown(rows)
    print(note)


if __name__ == "__main__":
    if len(sys.argv) < 2 or "=" in sys.argv[1] or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
