"""The `slicestack` command: its arguments. Each command's code is imported only when it runs."""

import argparse
import importlib
import io
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from slicestack.errors import short_errors
from slicestack.signals import exit_on_sigterm

Parser = argparse.ArgumentParser


def _series(parser: Parser) -> None:
    parser.add_argument("--series", default="", help="a DICOM series' description, number or UID")


def _preparation(parser: Parser) -> None:
    parser.add_argument("--size", type=int, default=224, help="as data.size (default: 224)")
    parser.add_argument("--depth", type=int, default=64, help="as data.depth (default: 64)")
    parser.add_argument("--window", default="auto", help="as data.window: a name, or [LOW,HIGH]")
    parser.add_argument("--no-crop", action="store_true", help="as data.crop=false")


def _cohort(parser: Parser) -> None:
    parser.add_argument("cohort", type=Path, metavar="TABLE_OR_FOLDER")
    parser.add_argument(
        "--column", action="append", default=[], metavar="NAME=HEADER", help="as data.columns.NAME"
    )
    _series(parser)


def _model(parser: Parser, *, device: bool = True) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model folder, or its run")
    if device:
        parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")


def build_parser() -> Parser:
    parser = Parser(
        prog="slicestack",
        description="Classify whole CT scans. To train, use slicestack-train.",
        epilog="Research software, not a medical device.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> Parser:
        return commands.add_parser(name, help=summary, description=summary)

    inspect = command("inspect", "show one scan's geometry, range and fingerprint")
    inspect.add_argument("scan", type=Path, metavar="SCAN")
    inspect.add_argument("--json", action="store_true", help="print JSON")
    inspect.add_argument("--sheet", type=Path, metavar="FILE.png", help="draw what a network sees")
    _series(inspect)
    _preparation(inspect)

    check = command("check", "list all faults and shortcuts of a cohort")
    _cohort(check)
    _preparation(check)
    check.add_argument("--work-dir", type=Path, help="keep the prepared slices there, for training")

    predict = command("predict", "classify scans")
    _model(predict)
    predict.add_argument(
        "scans", type=Path, nargs="+", metavar="SCAN", help="scans, folders or tables"
    )
    predict.add_argument("--output", type=Path, metavar="FILE.csv", help="default: standard output")
    predict.add_argument("--explain", type=Path, metavar="DIR", help="write explanations there")
    _series(predict)

    evaluate = command("evaluate", "score a model on another labelled cohort")
    _model(evaluate)
    _cohort(evaluate)
    evaluate.add_argument("--output", type=Path, required=True, metavar="DIR")

    compare = command("compare", "rank runs by validation, with paired test differences")
    compare.add_argument("runs", type=Path, nargs="+", metavar="RUN_OR_SWEEP")
    compare.add_argument(
        "--against", default="", metavar="TEXT", help="part of the reference's name"
    )
    compare.add_argument(
        "--output", type=Path, metavar="DIR", help="write Markdown, CSV and a plot"
    )

    quantise = command("quantise", "make an int8 copy of a model, given its training cohort")
    _model(quantise, device=False)
    _cohort(quantise)
    quantise.add_argument("--output", type=Path, required=True, metavar="DIR")
    quantise.add_argument("--work-dir", type=Path, help="reuse the slices prepared there")

    cache = command("cache", "show what a work directory caches, or clear it")
    cache.add_argument("--work-dir", type=Path, default=Path("work"), help="default: work")
    cache.add_argument(
        "--clear", nargs="?", const="all", choices=("all", "slices", "embeddings", "phantom")
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    options = build_parser().parse_args(arguments)
    options.typed = shlex.join(["slicestack", *arguments])
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that cannot be shown must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    with short_errors(), exit_on_sigterm():
        return importlib.import_module(f"slicestack.commands.{options.command}").run(options) or 0
