"""One job: check everything, run each fold's stages in order, and publish the result."""

from pathlib import Path

from callbacks.dashboard import open_dashboard
from conf.schema import Settings
from datamodules.study import Study, open_study
from lightning_modules.pipeline import hardware, scan_stages, slice_stage
from lightning_modules.pipeline.context import Context, build
from lightning_modules.pipeline.delivery import deliver, fit_clinical
from lightning_modules.pipeline.inheritance import inherit
from lightning_modules.pipeline.ranks import Crew, assemble
from lightning_modules.pipeline.run_folder import Invocation, choose_folder, claim, run_name
from lightning_modules.pipeline.summary import build_report, write_splits
from slicestack.cohort.entries import Listing
from slicestack.evaluation.results import print_summary, publish
from slicestack.evaluation.runs import FoldRecord, fold_folders
from slicestack.files import digest, locked, read_json, remove_partials
from slicestack.terminal import say


def run_job(settings: Settings, cohort: Listing) -> None:
    _check_networks(settings)
    with assemble(
        hardware.accelerator(settings.trainer), hardware.devices(settings.trainer)
    ) as crew:
        if crew.leads:
            settings = inherit(settings, Invocation.current())
            _lead(settings, open_study(settings, cohort), crew)
        else:
            crew.follow()


def _run_fold(context: Context, encoder: Path | None) -> None:
    """Train and deliver one fold, unless this job or another has finished it."""
    place = context.folder
    with locked(place / "fold"):
        if FoldRecord.exists(place):
            return
        remove_partials(place, "model")
        remove_partials(place / "checkpoints")
        say(context.fold.describe(context.settings.split.folds))
        deliver(context, _run_stages(context, encoder))


def _run_stages(context: Context, encoder: Path | None) -> scan_stages.Trained:
    stage = context.settings.stage.name
    if stage == "volume":
        return scan_stages.volume(context)
    trained = scan_stages.aggregate(context, encoder or slice_stage.trained_encoder(context))
    return scan_stages.finetune(context, trained) if stage == "finetune" else trained


def _lead(settings: Settings, study: Study, crew: Crew) -> None:
    invocation = Invocation.current()
    folder = choose_folder(settings, invocation)
    places = fold_folders(folder, len(study.folds))
    folds = [fold for fold in study.folds if settings.split.fold in (None, fold.number)]
    encoders = {}
    for fold in folds:
        fit_clinical(fold)
        if not _trains_encoder(settings) and settings.stage.name != "volume":
            advice = invocation.command("stage=slice", without=("stage", "aggregator", "aggregate"))
            encoders[fold.number] = slice_stage.existing_encoder(settings, fold, advice)
    claim(folder, settings, study, invocation)
    if (folder / "metrics.json").exists():
        say("This run has already finished.")
        print_summary(read_json(folder / "metrics.json"), folder)
        return
    say(f"Run folder: {folder}")
    write_splits(folder, study)

    name = run_name(settings) + (
        "" if settings.split.fold is None else f"-fold{settings.split.fold}"
    )
    group = f"{settings.data.kind}-{study.folds[0].identity[:8]}"
    sweep = f"-sweep-{digest(str(invocation.output))[:6]}" if invocation.sweeping else ""
    with open_dashboard(settings, folder, name, group + sweep) as dashboard:
        for fold in folds:
            context = Context(
                settings=settings,
                store=study.store,
                fold=fold,
                folder=places[fold.number],
                crew=crew,
                dashboard=dashboard,
            )
            _run_fold(context, encoders.get(fold.number))
        with locked(folder / "run"):
            if waiting := [
                str(n) for n, place in enumerate(places) if not FoldRecord.exists(place)
            ]:
                say(f"The results follow once these folds have run too: {', '.join(waiting)}.")
                return
            report = build_report(folder, study, invocation.command(without=("split.fold",)))
            dashboard.log_result(report)
            publish(report, folder)


def _trains_encoder(settings: Settings) -> bool:
    return settings.stage.name not in ("aggregate", "volume") and not settings.encoder.checkpoint


def _check_networks(settings: Settings) -> None:
    """Find a bad network setting, or missing weights, before any scan is read."""
    if settings.stage.name == "volume":
        build(settings.network, classes=2)
    else:
        build(settings.aggregator, features=1, depth=1, classes=2)
    if _trains_encoder(settings):
        slice_stage.starting_weights(settings)
