"""What `normprobe normalize` and `normprobe audit` do with their arguments."""

import argparse
import ctypes
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from lib.audit.inputs import Inputs
from lib.audit.linking import linked_blocks
from lib.audit.predictions import PredictionsFile
from lib.audit.saved import vocabulary_for
from lib.audit.specs import BASELINE
from lib.errors import ParameterError, warn
from lib.report.tables import spreadsheet_safe
from lib.storage import writing


def _options(args: argparse.Namespace, *others: str) -> dict[str, Any]:
    options = {
        name: value for name, value in vars(args).items() if name not in ("run", "argv", "model", "force", *others)
    }
    return options | {"vocabulary": vocabulary_for(getattr(args, "model", None), args.vocabulary)}


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """What a user's model prints, from Python, from C or from a program that it starts, is not part of our output."""
    ours, stdout = os.dup(1), sys.stdout
    stdout.flush()
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(ours, 1)
        os.close(ours)


def normalize(args: argparse.Namespace) -> int:
    for path in filter(os.path.isfile, filter(None, (args.mentions, args.vocabulary, args.train))):
        if os.path.samestat(os.stat(path), os.fstat(1)):
            raise ParameterError(f"standard output is the input {path}; send it to another file")
    inputs, first = Inputs(**_options(args, "top", "keep_columns", "for_spreadsheet")), True
    blocks = linked_blocks(inputs, args.model or BASELINE, args.top, args.keep_columns)
    while True:
        with _printing_to_stderr():
            if (block := next(blocks, None)) is None:
                return 0
        block = spreadsheet_safe(block) if args.for_spreadsheet else block
        text = block.to_csv(sep="\t", index=False, header=first, lineterminator="\n")
        try:
            with writing("standard output"):
                sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
                sys.stdout.buffer.flush()
        except BrokenPipeError:  # the reader, such as `head`, has what it wanted
            return 0
        first = False


def train(args: argparse.Namespace) -> int:
    from lib.audit import training
    from lib.params import load_params

    options = _options(args, "mentions", "out", "profile", "encoder", "false_rejection", "seed")
    params = load_params(
        profile=args.profile,
        triplet_encoders=args.encoder and [args.encoder],
        pooling=args.pooling,
        false_rejection=args.false_rejection,
        seeds=[args.seed],
    )
    inputs = Inputs(() if args.mentions is None else args.mentions, **options)
    findings = training.train(inputs, args.out, params, args.force)
    print(*findings, "To use it: " + shlex.join(["normprobe", "normalize", "MENTIONS", "--model", args.out]), sep="\n")
    return 0


def audit(args: argparse.Namespace) -> int:
    from lib.audit.job import Audit  # `normalize` starts sooner without the probes and the report

    if not args.out and not args.export:
        raise ParameterError("audit needs --out DIR, or --export FILE")
    theirs = [name for name in vars(args) if name.startswith("predictions_")]
    job = Audit(**_options(args, "out", "export", "predictions", "compare", "resume", "fail_under", "fail_on", *theirs))
    if args.export:
        job.export(args.export, args.force)
        print(f"{len(job.texts):,} mentions are in {args.export}. Link them, then rerun with --predictions FILE.")
        return 0
    reading = {name.removeprefix("predictions_"): getattr(args, name) for name in theirs}
    files = [PredictionsFile(path, **reading, unless_unicode=args.encoding) for path in args.predictions]
    models = [*files, *filter(None, [args.model])] or [BASELINE]
    command = shlex.join(["normprobe", *args.argv])
    with _printing_to_stderr():
        report = job.run(*models, *args.compare, out=args.out, resume=args.resume, force=args.force, command=command)
    print(*report.verdict, Path(args.out) / "report.html", sep="\n")
    if args.fail_under is None:
        return 0
    measure, value = report.headline(args.fail_on)
    if (args.fail_on, measure) == ("auto", "stability"):
        warn("there are no gold ids, so --fail-under tests stability; if the file has some, name them with --id-column")
    if measure == "stability" and report.indifference:
        print(f"failed: {report.indifference}, so its stability means nothing", file=sys.stderr)
        return 1
    if value < args.fail_under:
        print(f"failed: {measure} is {value:.4f}, under {args.fail_under:g}", file=sys.stderr)
    return int(value < args.fail_under)
