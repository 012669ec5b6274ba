"""The options of the commands that work on a user's own files. Nothing slow is imported, so --help is quick."""

import argparse
import gc
import sys
from functools import partial

FORCE = "also replace files that normprobe did not write for this purpose"
_VOCABULARY = "a table of id and name, id||name, CTD, MeSH, OBO or MRCONSO"


def _run(command: str, args: argparse.Namespace) -> int:
    from lib.audit import commands

    usual = gc.get_threshold()
    gc.set_threshold(100_000)  # answers are millions of small objects without cycles, which need no searching for any
    try:
        return getattr(commands, command)(args)
    finally:
        gc.set_threshold(*usual)


class _Last(argparse.Action):
    """An option that takes one file or model. The last one given is used, and any other is named."""

    def __call__(
        self, _: argparse.ArgumentParser, args: argparse.Namespace, value: object, flag: str | None = None
    ) -> None:
        if (earlier := getattr(args, self.dest)) not in (None, value):
            print(f"warning: {flag} is given again, so {earlier!r} is not used", file=sys.stderr)
        setattr(args, self.dest, value)


def share(text: str) -> float:
    """A fraction; a number over 1 is a percentage."""
    value = float(text.removesuffix("%"))
    if not 0 <= value <= 100:
        raise argparse.ArgumentTypeError("expected a fraction such as 0.85, or a percentage")
    return value / 100 if value > 1 or text.endswith("%") else value


def _add_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("mentions", metavar="MENTIONS", help="a table, one a line, PubTator, BioC or .concept; - is standard input")
    one = partial(add, action=_Last)
    one("--vocabulary", metavar="V", help=f"{_VOCABULARY}; a model from `normprobe train` has its own")
    one("--model", metavar="M", help="tfidf (default), bm25, exact, an encoder, a saved model, or module:function")
    one("--train", metavar="FILE", help="labelled mentions that extend the dictionary")
    _add_reading(parser)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--pooling", choices=["auto", "mean", "cls"], default="auto", help="of an encoder; auto (default) is its own")
    add("--type", action=_Last, help="keep one type of annotation, such as Disease")
    add("--no-abbreviations", dest="abbreviations", action="store_false", help="do not expand from the abstract")
    for title, prefix, formats, columns in (
        ("mentions", "", "lines, pubtator, bioc or concept", ("mention", "id")),
        (
            "vocabulary",
            "vocabulary-",
            "dictionary, ctd, mesh, obo, obograph or mrconso",
            ("id", "name", "synonym", "parent", "alternate"),
        ),
    ):
        add = parser.add_argument_group(f"if a file of {title} is ambiguous").add_argument
        add(f"--{prefix}format", metavar="F", help=f"table, xlsx, jsonl, {formats}")
        add(f"--{prefix}encoding", metavar="E", help="such as cp1250")
        add(f"--{prefix}separator", metavar="S", help="one character, or tab")
        add(f"--{prefix}sheet", metavar="NAME", help="of a workbook")
        add(
            f"--{prefix}no-header", dest=f"{prefix}header".replace("-", "_"), action="store_false", help="row 1 is data"
        )
        for column in columns:
            add(f"--{prefix}{column}-column", metavar="C", help="a header, a number from 1, or none")


def add_normalize(parser: argparse.ArgumentParser) -> None:
    _add_model(parser)
    add = parser.add_argument
    add("--top", type=int, metavar="K", help="up to K concepts for each mention, with a column `rank`")
    add("--keep-columns", action="store_true", help="print the table's own columns before the answer")
    guard = "put an apostrophe before text that a spreadsheet would run as a formula (default: on)"
    add("--for-spreadsheet", action=argparse.BooleanOptionalAction, default=True, help=guard)
    parser.set_defaults(run=partial(_run, "normalize"))


def add_train(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("mentions", nargs="?", metavar="MENTIONS", help="with gold ids; without them, it learns from synonyms alone")
    add("--vocabulary", required=True, action=_Last, metavar="V", help=_VOCABULARY)
    add("--out", required=True, action=_Last, metavar="DIR", help="a new or empty folder, or an earlier model's")
    add("--force", action="store_true", help=FORCE)
    profiles = ["quick", "cpu", "paper"]
    add("--profile", choices=profiles, default="cpu", help="the settings of BERT-tiny, MiniLM (default) or BioBERT")
    add("--encoder", action=_Last, metavar="E", help="a Hugging Face name or folder, instead of the profile's")
    add("--false-rejection", type=share, metavar="X", help="of valid mentions, by abstaining (default 0.05)")
    add("--seed", type=int, default=0)
    _add_reading(parser)
    parser.set_defaults(run=partial(_run, "train"))


def add_audit(parser: argparse.ArgumentParser) -> None:
    _add_model(parser)
    add = parser.add_argument
    add("--out", metavar="DIR", help="for report.html, summary.csv and predictions.csv")
    add("--force", action="store_true", help=FORCE)
    add("--compare", metavar="M", action="append", default=[], help="another model, with paired intervals")
    add("--export", metavar="FILE", help="write the perturbed mentions (.tsv or .jsonl) and stop")
    add("--predictions", metavar="FILE", action="append", default=[], help="a file of answers, as the model")
    add("--resume", action="store_true", help="reuse the answers that a failed run left in --out")
    add("--probes", metavar="A,B", action=_Last, help="run only these")
    add("--max-variants", type=int, default=3, metavar="N", help="for each mention and probe (default 3)")
    add("--seed", type=int, default=0)
    add("--domain", choices=["disease", "chemical"], default="disease", help="the words that concatenation appends")
    add("--wrong-type", metavar="FILE", action=_Last, help="mentions of another type, which should be rejected")
    add("--fail-under", type=share, metavar="X", help="exit with 1 if the first model scores under X")
    add("--fail-on", choices=["auto", "accuracy", "stability"], default="auto", help="auto: accuracy if there is gold")
    add = parser.add_argument_group("if a file of predictions is ambiguous").add_argument
    add("--predictions-encoding", metavar="E", help="by default, that of --encoding if the file is not Unicode")
    add("--predictions-separator", metavar="S", help="one character, or tab")
    add("--predictions-sheet", metavar="NAME", help="of a workbook")
    add("--predictions-no-header", dest="predictions_header", action="store_false", help="row 1 is data")
    for column in ("mention", "id"):
        add(f"--predictions-{column}-column", metavar="C", help="a header, or a number from 1")
    parser.set_defaults(run=partial(_run, "audit"))
