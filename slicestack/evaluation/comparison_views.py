"""A comparison as a terminal table, Markdown, CSV and a plot."""

import re
from collections.abc import Sequence
from pathlib import Path

from slicestack.evaluation.comparison import Block, Estimate
from slicestack.evaluation.intervals import defined
from slicestack.evaluation.results import with_interval
from slicestack.files import atomic, write_text
from slicestack.spreadsheet import write_csv
from slicestack.terminal import print_table

_METRICS = ("auroc", "balanced_accuracy", "accuracy")


def estimate_text(estimate: Estimate, sign: str = "") -> str:
    return with_interval(defined(estimate.value), estimate.interval, sign)


def table(block: Block, against: str = "") -> list[list[str]]:
    reference = block.reference(against)
    header = "method|seeds|val AUROC|test AUROC|paired difference|balanced accuracy|accuracy"
    rows = [[*header.split("|"), "trainable parameters", "seconds"]]
    for method in block.methods:
        gain = method.test("auroc") - reference.test("auroc")
        rows.append(
            [
                method.name,
                str(len(method.runs)),
                f"{method.validation:.3f}",
                estimate_text(method.test("auroc")),
                "reference" if method is reference else estimate_text(gain, "+"),
                estimate_text(method.test("balanced_accuracy")),
                f"{method.test('accuracy').value:.3f}",
                f"{method.parameters:,}",
                f"{method.seconds:.0f}",
            ]
        )
    return rows


def markdown(rows: Sequence[Sequence[str]]) -> str:
    escaped = [[re.sub(r"([\\|<>*`\[\]])", r"\\\1", cell) for cell in row] for row in rows]
    lines = [escaped[0], ["---"] * len(rows[0]), *escaped[1:]]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def show(blocks: Sequence[Block], against: str = "") -> None:
    for block in blocks:
        print(f"{block.title}; ranked by validation, with 95% intervals")
        print_table(table(block, against))


def save(blocks: Sequence[Block], folder: Path, against: str = "") -> None:
    """Write comparison.md, comparison.csv and comparison.png."""
    pages = [f"## {block.title}\n\n{markdown(table(block, against))}" for block in blocks]
    write_text(folder / "comparison.md", "\n".join(pages))
    write_csv(folder / "comparison.csv", _numbers(blocks, against))
    _plot(blocks, folder / "comparison.png")
    print(f"Wrote comparison.md, comparison.csv and comparison.png in {folder}")


def _numbers(blocks: Sequence[Block], against: str) -> list[list[object]]:
    estimated = [f"test_{metric}" for metric in _METRICS] + ["auroc_difference"]
    names = ["task", "split", "synthetic", "method", "seeds", "val_auroc", "parameters", "seconds"]
    rows: list[list[object]] = [
        [*names, *(n + end for n in estimated for end in ("", "_low", "_high"))]
    ]
    for block in blocks:
        for method in block.methods:
            estimates = [method.test(metric) for metric in _METRICS]
            estimates.append(estimates[0] - block.reference(against).test("auroc"))
            row: list[object] = [
                block.task,
                block.split,
                block.synthetic,
                method.name,
                len(method.runs),
            ]
            row += [method.validation, method.parameters, round(method.seconds, 1)]
            rows.append(
                row + [x for e in estimates for x in (defined(e.value), *(e.interval or ("", "")))]
            )
    return rows


def _plot(blocks: Sequence[Block], path: Path) -> None:
    from matplotlib.figure import Figure

    heights = [len(block.methods) + 2 for block in blocks]
    figure = Figure(figsize=(9, 0.34 * sum(heights) + 0.8), dpi=110, layout="constrained")
    panels = figure.subplots(len(blocks), squeeze=False, sharex=True, height_ratios=heights)[:, 0]
    for axes, block in zip(panels, blocks, strict=True):
        for row, method in enumerate(block.methods):
            test, seeds = method.test("auroc"), method.scores("test", "auroc")
            marks = [
                *axes.plot(test.interval or [test.value] * 2, [row] * 2, color="#1d6fa5"),
                *axes.plot(test.value, row, "o", color="#1d6fa5"),
                *axes.plot(seeds, [row] * len(seeds), "|", color="#475569"),
                *axes.plot(method.validation, row, "D", color="#d97706", fillstyle="none"),
            ]
        axes.set_yticks(
            range(len(block.methods)), [m.name for m in block.methods], parse_math=False
        )
        axes.set(title=block.title, ylim=(len(block.methods) - 0.4, -0.6))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="x", color="#e1e6eb")
    panels[-1].set_xlabel("AUROC")
    names = ["95% interval", "test, mean", "test, one seed", "validation (sets the order)"]
    figure.legend(marks, names, loc="outside lower center", ncols=4, frameon=False)
    with atomic(path) as draft:
        figure.savefig(draft)
