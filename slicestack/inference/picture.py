"""The picture of an explanation."""

from pathlib import PurePath

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from slicestack.inference.explanation import TOP_SLICES, Explanation


def draw_explanation(explanation: Explanation) -> Figure:
    """The top slices, bare and under their heat maps, above every slice's contribution."""
    figure = Figure(figsize=(11, 6.2), dpi=110)
    grid = figure.add_gridspec(
        3, TOP_SLICES, left=0.07, right=0.985, top=0.875, bottom=0.085, wspace=0.04, hspace=0.08
    )
    for column, (index, heat) in enumerate(explanation.heat.items()):
        bare, heated = figure.add_subplot(grid[0, column]), figure.add_subplot(grid[1, column])
        for axes in (bare, heated):
            axes.imshow(explanation.slices[index], cmap="gray", vmin=0, vmax=255)
            axes.set_axis_off()
        heated.imshow(heat, cmap="autumn", vmin=0.2, vmax=1, alpha=np.clip(heat - 0.2, 0, 0.55))
        number, effect = explanation.numbers[index] + 1, explanation.contributions[index]
        bare.set_title(f"slice {number}: {effect:+.2f}", fontsize=10)

    bars = figure.add_subplot(grid[2, :])
    step = len(explanation.scan.voxels) / len(explanation.numbers)
    colours = np.where(explanation.contributions > 0, "#c2410c", "#1d6fa5")
    bars.bar(explanation.numbers + 1, explanation.contributions, 0.8 * step, color=colours)
    bars.axhline(0, color="#333", linewidth=0.6)
    bars.set(xlabel="slice, from the head down", ylabel="contribution (log-odds)")
    bars.xaxis.set_major_locator(MaxNLocator(integer=True))
    bars.spines[["top", "right"]].set_visible(False)

    result, target = explanation.prediction, explanation.target
    figure.suptitle(
        f"{PurePath(result.scan).name}: {result.prediction}. Evidence for {target}, "
        f"whose probability is {result.probabilities[target]:.2f}",
        parse_math=False,
    )
    return figure
