"""The `normprobe` command. Each subcommand imports what it needs, so that --help answers at once."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from lib import __version__
from lib.errors import NormprobeError


def _reproduce(args: argparse.Namespace) -> int:
    from lib.run.params import read_params_file
    from lib.run.reproduce import reproduce

    flags = {name: getattr(args, name) for name in ("profile", "out", "cache") if getattr(args, name)}
    overrides = (read_params_file(args.file) if args.file else {}) | dict(args.parameter) | flags
    print(reproduce(args.notebooks, overrides, args.store))
    return 0


def _add_reproduce(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("notebooks", nargs="*", metavar="NOTEBOOK", help="a name or number; all if none is given")
    parser.add_argument("--profile", help="smoke, quick (the default), cpu or paper")
    parser.add_argument("--out", metavar="DIR", help="for results (default: figures/PROFILE)")
    parser.add_argument("--cache", metavar="DIR", help="for models and predictions (default: NORMPROBE_CACHE)")
    parser.add_argument("-p", "--parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"))
    parser.add_argument("-f", "--file", type=Path, help="a YAML file of parameters")
    parser.add_argument("--store", action="store_true", help="also write the outputs into the source notebooks")
    parser.set_defaults(run=_reproduce)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("normprobe", description="Can a biomedical concept normalizer be trusted?")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_reproduce(commands.add_parser("reproduce", help="run the notebooks, resuming from the cache"))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 0 is success, 1 a failed check, and 2 an error."""
    args = build_parser().parse_args(argv)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
        try:
            return args.run(args)
        except (NormprobeError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            print("interrupted; the same command resumes", file=sys.stderr)
            return 130


if __name__ == "__main__":
    sys.exit(main())
