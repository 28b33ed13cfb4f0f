"""slicestack beside a stock pipeline, both with ResNet-18, 224 px and 64 slices."""

import shutil
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks import stock
from benchmarks.bench import Bench, Rows, alone, seconds, versus
from benchmarks.running import SLICESTACK, TRAIN, timed
from conf.schema import Hardware
from lightning_modules.pipeline.hardware import precision
from slicestack.cohort.store import SliceStore
from slicestack.evaluation.runs import FoldRecord
from slicestack.networks.encoder import Encoder
from slicestack.parallel import ahead, cores
from slicestack.scans.prepare import Preparation

ON_GPU = torch.cuda.is_available()
PRECISION = precision(Hardware.model_construct(accelerator="auto", precision="auto"), "slice")
# The whole ResNet-18 and single slices, as the baselines have.
LIKE_STOCK = ("experiment=paper", "encoder=resnet18", f"data.size={stock.SIZE}", "logger=csv")
GPU_OPTIONS = ("", "trainer.store_on_device=true", "trainer.compile=true")
GFLOP_A_SLICE = 3.47  # One-channel ResNet-18 at 224 px, forward.


def machine(bench: Bench) -> Rows:
    matrix = torch.randn(2048, 2048, device=stock.DEVICE)
    rate = 2 * 2048**3 / seconds(lambda: float((matrix @ matrix)[0, 0]), 5) / 1e9
    yield alone(f"float32 matrix product, {stock.DEVICE}", f"{rate:.0f} GFLOP/s")


def reading(bench: Bench) -> Rows:
    """Both sides use every core. Ours also fingerprints each scan and writes it to disk."""
    series = bench.data / "scans/chest_study/soft"
    copies = [Path(shutil.copytree(series, bench.scratch / f"dicom{n}")) for n in range(6)]
    for kind, paths in ((".nii.gz", bench.scans[:12]), ("DICOM series", copies)):

        def ours(paths: list[Path] = paths) -> None:
            store = SliceStore(Path(tempfile.mkdtemp(dir=bench.scratch)), Preparation(crop=True))
            list(ahead(store.add, paths))

        def theirs(paths: list[Path] = paths) -> None:
            stock.cached(paths, cores())

        times = (1000 * seconds(work, 3) / len(paths) for work in (theirs, ours))
        yield versus(f"read and prepare a {kind}", next(times), next(times), "ms")


def training(bench: Bench) -> Rows:
    """Both sides warm up first. A GPU gets long epochs, from a depth that repeats the slices."""
    depth, epochs = (2048, 4) if ON_GPU else (stock.DEPTH, 2)
    scans = stock.cached(bench.scans[:4], cores())
    for batch in (16, 256) if ON_GPU else (16,):
        few, many = (3072 // batch, min(600, 150 * 256 // batch)) if ON_GPU else (12, 12)
        baselines = {
            "stock": stock.slices_a_second(scans, batch, few, "32-true", 0),
            "tuned stock": stock.slices_a_second(scans, batch, many, PRECISION, cores() - 1 or 1),
            "the bare step": _bare_step(batch, many),
        }
        for extra in GPU_OPTIONS if ON_GPU else ("",):
            run = Path(tempfile.mkdtemp(dir=bench.scratch))
            recipe = (
                f"stage=slice data.depth={depth} slice.epochs={epochs} slice.batch_size={batch}"
            )
            words = (*bench.cohort, *LIKE_STOCK, *recipe.split(), *extra.split())
            cost = timed(*TRAIN, *words, f"run_dir={run}")
            history = FoldRecord.read(run).histories["slice"]
            ours = 4 * depth / min(row["seconds"] - row["val_seconds"] for row in history)
            name = f"stage 1, {stock.DEVICE}, batch {batch} {extra}".strip()
            for baseline, theirs in baselines.items():
                yield versus(f"{name}, against {baseline}", theirs, ours, "slices/s")
            yield alone(f"{name}: arithmetic", f"{3 * GFLOP_A_SLICE * ours:.0f} GFLOP/s")
            yield alone(f"{name}: whole process", cost)


def aggregating(bench: Bench) -> Rows:
    """Stock is scaled up from 2 epochs, without validation. Ours is a whole process."""
    given = f"encoder.checkpoint={bench.like_stock}"
    timed(*SLICESTACK, "cache", "--work-dir", bench.scratch, "--clear", "embeddings")
    ours = timed(*TRAIN, *bench.cohort, *LIKE_STOCK, "stage=aggregate", given).seconds
    yield versus(
        "stage 2, 100 epochs on 4 scans",
        50 * stock.aggregate_seconds(stock.cached(bench.scans[:4], cores()), 2),
        ours,
    )


def predicting(bench: Bench) -> Rows:
    weights = bench.scratch / "stock.pt"
    torch.save(stock.Network(whole_scans=True).state_dict(), weights)
    models = {"the same encoder": bench.like_stock, "the default model": bench.default[0]}
    for name, model in list(models.items()):
        small = models[f"{name}, int8"] = model.with_name(f"{model.name}-int8")
        places = ("--output", small, "--work-dir", bench.scratch)
        timed(*SLICESTACK, "quantise", model, bench.table, *places)
    for scans in (bench.scans, bench.scans[:1]):
        theirs = timed(sys.executable, "-m", "benchmarks.stock", weights, *scans)
        for name, model in models.items():
            ours = timed(*SLICESTACK, "predict", model, *scans)
            yield versus(f"predict {len(scans)} scans, {name}", theirs.seconds, ours.seconds)
            if len(scans) > 1:
                yield versus("its peak memory", theirs.megabytes, ours.megabytes, "MB")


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
