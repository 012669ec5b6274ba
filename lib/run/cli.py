"""The `normprobe` command. Each subcommand imports what it needs, so that --help answers at once."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TextIO, cast

from lib import __version__
from lib.audit.arguments import FORCE, add_audit, add_normalize, add_train, share
from lib.errors import InputWarning, NormprobeError
from lib.run.cache_command import add_cache


def _reproduce(args: argparse.Namespace) -> int:
    from lib.params import read_params_file
    from lib.run.reproduce import declared, reproduce

    flags = {
        name: getattr(args, name)
        for name in ("profile", "out", "cache", "replay", "rows_folder", "corpus", "model", "force")
        if getattr(args, name)
    }
    overrides = (read_params_file(args.file) if args.file else {}) | dict(args.parameter) | flags
    if args.dry_run:
        from lib.run.jobs import dry_run

        print(dry_run(declared(args.notebooks, overrides)[0]))
    elif args.scheduler:
        from lib.run.cluster import reproduce_on_cluster

        print(reproduce_on_cluster(args.scheduler, args.notebooks, overrides, args.store))
    else:
        print(reproduce(args.notebooks, overrides, args.store, args.workers))
    return 0


def _verify(args: argparse.Namespace) -> int:
    from lib.bundle import REFERENCE
    from lib.run.verify import verify

    only = args.only and args.only.split(",")
    lines, agrees = verify(args.folder, args.reference or REFERENCE, only, args.tolerance, args.notebooks, args.exact)
    print(*lines, sep="\n")
    return 0 if agrees else 1


def _tolerance(text: str) -> float:
    """A bare number from 0.1 to 1 could be points or a fraction, and as a fraction it would pass nearly anything."""
    if not text.endswith("%") and 0.1 < (number := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is ambiguous; write {text}% for so many points, or {100 * number:g}%")
    return share(text)


def _add_verify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the results of a rerun")
    parser.add_argument("--reference", type=Path, metavar="DIR", help="instead of the committed cpu results")
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("--only", metavar="A,B", help="just these tables, such as baselines,table1")
    scope.add_argument("--notebooks", nargs="+", default=[], metavar="N", help="just what these write, such as 00 01")
    bound = parser.add_mutually_exclusive_group()
    bound.add_argument("--tolerance", type=_tolerance, metavar="X", help="for every cell: 1%% or 0.01 is one point")
    bound.add_argument("--exact", action="store_true", help="require a replay, even of tables drawn from other rows")
    parser.set_defaults(run=_verify)


def _claims(args: argparse.Namespace) -> int:
    from lib.bundle import REFERENCE
    from lib.report.claims import claims_page

    with suppress(BrokenPipeError):
        sys.stdout.buffer.write(claims_page(args.folder or REFERENCE).encode())
    return 0


def _add_reproduce(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("notebooks", nargs="*", metavar="NOTEBOOK", help="a name or number; all if none is given")
    parser.add_argument("--profile", help="smoke, quick (the default), cpu, colab or paper")
    parser.add_argument("--out", metavar="DIR", help="for results (default: figures/PROFILE; for cpu, figures/rerun)")
    parser.add_argument("--force", action="store_true", help=FORCE)
    parser.add_argument("--cache", metavar="DIR", help="for models and predictions (default: NORMPROBE_CACHE)")
    parser.add_argument("--corpus", metavar="DIR", help="your own: a folder with train, test and vocabulary")
    parser.add_argument("--model", metavar="M", help="your own, named as for audit, to stand in Tables 1 and 5")
    parser.add_argument("--replay", action="store_true", help="draw the results from stored rows; nothing is trained")
    parser.add_argument("--rows", dest="rows_folder", metavar="DIR", help="to replay (default: figures/PROFILE/rows)")
    parser.add_argument("-p", "--parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"))
    parser.add_argument("-f", "--file", type=Path, help="a YAML file of parameters")
    parser.add_argument("--store", action="store_true", help="also write the outputs into the source notebooks")
    parser.add_argument("--dry-run", action="store_true", help="list the jobs, what is cached and what is missing")
    parser.add_argument(
        "--workers",
        type=int,
        choices=range(65),
        metavar="N",
        help="one-thread processes (default: one a core; 0 on a GPU)",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the jobs on a Dask cluster with shared folders")
    parser.set_defaults(run=_reproduce)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("normprobe", description="Can a biomedical concept normalizer be trusted?")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_reproduce(commands.add_parser("reproduce", help="run the notebooks, resuming from the cache"))
    add_normalize(commands.add_parser("normalize", help="link a file of mentions"))
    add_audit(commands.add_parser("audit", help="probe a model on your own files"))
    add_train(commands.add_parser("train", help="build the hardened normalizer on your own vocabulary"))
    _add_verify(commands.add_parser("verify", help="compare a rerun with the committed results"))
    add_cache(commands.add_parser("cache", help="show, check and prune the cache"))
    claims = commands.add_parser("claims", help="print each claim of the papers with its verdict")
    claims.add_argument("folder", nargs="?", type=Path, metavar="DIR", help="results (default: the committed ones)")
    claims.set_defaults(run=_claims)
    return parser


class _Outliving:
    """A stream that goes on when its reader has gone, so that a check ends, and its status is its own."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with suppress(BrokenPipeError):
            self._stream.write(text)
        self.flush()
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 0 is success, 1 a failed check, and 2 an error."""
    argv = sys.argv[1:] if argv is None else list(argv)
    args = build_parser().parse_args(argv, argparse.Namespace(argv=argv))
    out, err = (cast(TextIO, _Outliving(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err), warnings.catch_warnings(action="always", category=InputWarning):
        warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
        try:
            return args.run(args)
        except (NormprobeError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            print("interrupted; the same command resumes (for audit, with --resume)", file=sys.stderr)
            return 130
        finally:
            out.flush()


if __name__ == "__main__":
    sys.exit(main())
