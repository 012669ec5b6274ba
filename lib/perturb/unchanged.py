"""Input that a transformation leaves as it was. The authors drop it under the four reorderings, and else keep it.

Stored rows hold only what changed. The rest has the answers of the clean rows, so it needs no new prediction.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from normprobe.report.scores import count_mentions, score

REORDERINGS = ("copy_sort", "sort", "reverse", "shuffle")
MENTION = ["dataset", "model", "seed", "mention"]
_DROPPED = (*REORDERINGS, "copy_sort_mention")


def _other_pairs(clean: pd.DataFrame, changed: pd.DataFrame) -> pd.DataFrame:
    """Each clean row without the pairs that changed, if any are left.

    The numbers of pairs, matches and errors are exact. Where an edit of the candidate changes only some of a mention's
    pairs, the rows do not say which kind of error is left, and missed matches are counted first.
    """
    sums = changed.groupby(MENTION)[["pairs", "tp", "fn", "clean_errors"]].sum()
    done = sums.reindex(pd.MultiIndex.from_frame(clean[MENTION]), fill_value=0).set_axis(clean.index)
    pairs, matches = clean["pairs"] - done["pairs"], clean["tp"] + clean["fn"] - done["tp"] - done["fn"]
    errors = clean["clean_errors"] - done["clean_errors"]
    missed = np.minimum(errors, np.minimum(matches, clean["fn"]))
    counts = {"tp": matches - missed, "fp": errors - missed, "fn": missed, "clean_errors": errors, "agreeing": pairs}
    return clean.assign(confidence=clean["confidence"] * pairs / clean["pairs"], pairs=pairs, **counts)[pairs > 0]


def _other_mentions(clean: pd.DataFrame, changed: pd.DataFrame) -> pd.DataFrame:
    return clean[~pd.MultiIndex.from_frame(clean[MENTION]).isin(pd.MultiIndex.from_frame(changed[MENTION]))]


def with_unchanged(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, and for each transformation a copy of the clean ones that it did not change.

    `as_authors` marks those that the authors score.
    """
    others, parts = _other_pairs if "pairs" in rows else _other_mentions, []
    for _, run in rows.groupby(MENTION[:3], sort=False):
        clean = run[run["condition"] == "clean"]
        for name, own in run.groupby("condition", sort=False):
            is_edit = name not in ("clean", "train")
            parts.append(own.assign(changed=is_edit, as_authors=True))
            if is_edit and len(left := others(clean, own)):
                parts.append(left.assign(condition=name, changed=False, as_authors=name not in _DROPPED))
    return pd.concat(parts, ignore_index=True)


def clean_pairs_behind(rows: pd.DataFrame) -> pd.DataFrame:
    """Clean rows from transformed ones, which count the errors made before the change. Good for accuracy, not F1."""
    whole = rows.sort_values("pairs", ascending=False, kind="stable").drop_duplicates(MENTION).sort_index()
    matches, errors = whole["tp"] + whole["fn"], whole["clean_errors"]
    missed = np.minimum(errors, matches)
    counts = {"tp": matches - missed, "fp": errors - missed, "fn": missed, "agreeing": whole["pairs"]}
    return whole.assign(condition="clean", confidence=np.nan, **counts)


def score_each_way(
    rows: pd.DataFrame, metrics: Sequence[str], count: Callable[[pd.DataFrame], int] = count_mentions
) -> pd.DataFrame:
    """The slice `all` is as the authors score, `changed` drops all unchanged input, and `kept` keeps a reordering's."""
    rows = with_unchanged(rows)
    table = score(rows, metrics, ["as_authors", "changed"], count).replace({"slice": {"as_authors": "all"}})
    kept = score(rows[rows["condition"].isin(REORDERINGS)], metrics, count=count).assign(slice="kept")
    return pd.concat([table, kept], ignore_index=True)
