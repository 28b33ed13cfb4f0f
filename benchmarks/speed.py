"""Time slicestack beside a stock pipeline: ResNet-18, 224 px, 64 slices, on full-size scans.

    python -m benchmarks.speed DATA [ROW...]

DATA holds mosmed/studies.csv and scans/chest_study. With a GPU, training is timed on it.
"""

import argparse
import logging
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import torch

from benchmarks import cohorts, stock
from benchmarks.running import SLICESTACK, TRAIN, print_markdown, timed
from conf.schema import Hardware
from lightning_modules.pipeline.hardware import precision
from slicestack.cohort.store import SliceStore
from slicestack.evaluation.runs import FoldRecord
from slicestack.networks.encoder import Encoder
from slicestack.parallel import ahead, cores
from slicestack.scans.prepare import Preparation

Rows = Iterator[list[str]]

ON_GPU = torch.cuda.is_available()
PRECISION = precision(Hardware.model_construct(accelerator="auto", precision="auto"))
# The whole ResNet-18 and single slices, as the baselines have.
LIKE_STOCK = ("experiment=paper", "encoder=resnet18", f"data.size={stock.SIZE}", "logger=csv")
GFLOP_A_SLICE = 3.47  # One-channel ResNet-18 at 224 px, forward.


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The best of some repeats."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def versus(work: str, theirs: float, ours: float, unit: str = "s") -> list[str]:
    gain = ours / theirs if unit.endswith("/s") else theirs / ours
    return [work, f"{theirs:.3g} {unit}", f"{ours:.3g} {unit}", f"{gain:.1f}x"]


def alone(work: str, result: str) -> list[str]:
    return [work, "", result, ""]


class Bench:
    def __init__(self, data: Path, folder: Path, scratch: Path) -> None:
        self.data, self.folder, self.scratch = data, folder, scratch
        self.scans = cohorts.full_size(folder, data)
        self.table = self.scans[0].with_name("few.csv")
        self.cohort = (
            *LIKE_STOCK,
            "data=table",
            f"data.labels={self.table}",
            f"work_dir={scratch}",
        )

    @cached_property
    def stock_scans(self) -> list[torch.Tensor]:
        return stock.cached(self.scans[:4], cores())

    @cached_property
    def model(self) -> Path:
        """A run of the default recipe, with the whole encoder, cut short."""
        run = self.scratch / "default"
        short = ("trainer.max_epochs=1", "encoder.drop_stages=0", f"run_dir={run}")
        timed(*TRAIN, *self.cohort[len(LIKE_STOCK) :], *short)
        return run

    def reading(self) -> Rows:
        """Both sides use every core. Ours also fingerprints each scan and writes it to disk."""
        series = self.data / "scans/chest_study/soft"
        copies = [Path(shutil.copytree(series, self.scratch / f"dicom{n}")) for n in range(6)]
        for kind, paths in ((".nii.gz", self.scans[:12]), ("DICOM series", copies)):

            def ours(paths: list[Path] = paths) -> None:
                store = SliceStore(Path(tempfile.mkdtemp(dir=self.scratch)), Preparation())
                list(ahead(store.add, paths))

            def theirs(paths: list[Path] = paths) -> None:
                stock.cached(paths, cores())

            times = (1000 * seconds(work, 3) / len(paths) for work in (theirs, ours))
            yield versus(f"read and prepare a {kind}", next(times), next(times), "ms")

    def training(self) -> Rows:
        steps, epochs = (200, 20) if ON_GPU else (12, 1)
        tricks = ["trainer.compile=true", "trainer.store_on_device=true"]
        for batch in (16, 256) if ON_GPU else (16,):
            plain = stock.slices_a_second(self.stock_scans, batch, steps, "32-true", 0)
            tuned = stock.slices_a_second(
                self.stock_scans, batch, steps, PRECISION, cores() - 1 or 1
            )
            for extra in ([], tricks) if ON_GPU else ([],):
                run = self.scratch / f"slice{batch}-{len(extra)}"
                recipe = ("stage=slice", f"slice.epochs={epochs}", f"slice.batch_size={batch}")
                cost = timed(*TRAIN, *self.cohort, *recipe, *extra, f"run_dir={run}")
                history = FoldRecord.read(run).histories["slice"]
                ours = 4 * stock.DEPTH / min(row["seconds"] - row["val_seconds"] for row in history)
                name = " ".join([f"stage 1, {stock.DEVICE}, batch {batch}", *extra])
                yield versus(f"{name}, against stock", plain, ours, "slices/s")
                yield versus(f"{name}, against tuned stock", tuned, ours, "slices/s")
                yield versus(
                    f"{name}, against the bare step", _bare_step(batch, steps), ours, "slices/s"
                )
                yield alone(f"{name}: arithmetic", f"{3 * GFLOP_A_SLICE * ours:.0f} GFLOP/s")
                yield alone(f"{name}: peak memory", f"{cost.megabytes:.0f} MB")

    def aggregating(self) -> Rows:
        """Stock is scaled up from 2 epochs, without validation. Ours is a whole process."""
        given = f"encoder.checkpoint={self.model}"
        timed(*SLICESTACK, "cache", "--work-dir", self.scratch, "--clear", "embeddings")
        ours = timed(*TRAIN, *self.cohort, "stage=aggregate", given).seconds
        yield versus(
            "stage 2, 100 epochs on 4 scans",
            50 * stock.aggregate_seconds(self.stock_scans, 2),
            ours,
        )

    def predicting(self) -> Rows:
        weights, small = self.scratch / "stock.pt", self.scratch / "int8"
        torch.save(stock.Network(whole_scans=True).state_dict(), weights)
        timed(
            *SLICESTACK,
            "quantise",
            self.model,
            self.table,
            "--output",
            small,
            "--work-dir",
            self.scratch,
        )
        for scans in (self.scans, self.scans[:1]):
            theirs = timed(sys.executable, "-m", "benchmarks.stock", weights, *scans)
            for name, model in (("", self.model), (", int8", small)):
                ours = timed(*SLICESTACK, "predict", model, *scans)
                yield versus(f"predict {len(scans)} scans{name}", theirs.seconds, ours.seconds)
                if len(scans) > 1:
                    yield versus(
                        f"predict{name}: peak memory",
                        theirs.megabytes / 1000,
                        ours.megabytes / 1000,
                        "GB",
                    )

    def commands(self) -> Rows:
        thin = self.folder / "thin.nii.gz"
        if not thin.exists():
            cohorts.write_scan(thin, 1, 600)
        explain = ("--explain", self.scratch / "explained")
        commands: dict[str, list[object]] = {
            "--help": ["--help"],
            "inspect": ["inspect", self.scans[0]],
            "inspect, DICOM": ["inspect", self.data / "scans/chest_study/soft"],
            "inspect, 600 slices": ["inspect", thin],
            "check, 20 scans": ["check", self.table.with_name("all.csv")],
            "predict --explain": ["predict", self.model, self.scans[0], *explain],
            "predict, 600 slices": ["predict", self.model, thin],
            "predict --explain, 600 slices": ["predict", self.model, thin, *explain],
            "compare, with plot": ["compare", self.model, "--output", self.scratch / "compared"],
        }
        for name, words in commands.items():
            cost = timed(*SLICESTACK, *words)
            yield alone(name, f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB")
        yield alone("a config error", f"{timed(*TRAIN, 'slice.lr=fast', fails=True).seconds:.2f} s")

    def growth(self) -> Rows:
        """Tiny scans and a tiny encoder, so that only the cost of the cohort's size shows."""
        tiny = "encoder.name=test_resnet encoder.pretrained=false data.size=32 data.depth=4"
        for scans in (1110, 11100):
            cohort = (
                "data=table",
                f"data.labels={cohorts.many(self.folder, scans)}",
                f"work_dir={self.scratch}/{scans}",
            )
            cost = timed(*TRAIN, *cohort, *tiny.split(), "trainer.max_epochs=1", "logger=csv")
            yield alone(
                f"a whole run on {scans:,} tiny scans",
                f"{cost.seconds:.0f} s, {cost.megabytes:.0f} MB",
            )

    def machine(self) -> Rows:
        matrix = torch.randn(2048, 2048, device=stock.DEVICE)
        rate = 2 * 2048**3 / seconds(lambda: float((matrix @ matrix)[0, 0]), 5) / 1e9
        yield alone(f"float32 matrix product, {stock.DEVICE}", f"{rate:.0f} GFLOP/s")


def _bare_step(batch: int, steps: int) -> float:
    """Slices a second through the network and its optimiser alone."""
    encoder = Encoder(name="resnet18", size=stock.SIZE).to(stock.DEVICE)
    optimiser = torch.optim.AdamW(encoder.parameters(), fused=True)
    images = torch.rand(batch, stock.SIZE, stock.SIZE, device=stock.DEVICE)
    half = torch.bfloat16 if PRECISION == "bf16-mixed" else torch.float16

    def run() -> float:
        for _ in range(steps // 3):
            optimiser.zero_grad()
            with torch.autocast(stock.DEVICE, half, enabled=PRECISION != "32-true"):
                loss = encoder(images).mean()
            loss.backward()
            optimiser.step()
        return float(loss.detach())

    return batch * (steps // 3) / seconds(run, 2)


def main() -> None:
    names = ["machine", "reading", "training", "aggregating", "predicting", "commands", "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(names)}")
    parser.add_argument("--folder", type=Path, default=Path("work/benchmarks"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    options.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.folder.resolve()) as scratch:
        bench = Bench(options.data.resolve(), options.folder.resolve(), Path(scratch))
        for name in options.rows or names:
            print_markdown([[name, "baseline", "slicestack", "gain"], *getattr(bench, name)()])


if __name__ == "__main__":
    main()
