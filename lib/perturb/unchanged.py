"""Input that a transformation leaves as it was. The authors drop it under the four reorderings, and else keep it.

Stored rows hold only what changed. The rest has the answers of the clean rows, so it needs no new prediction.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from normprobe.report.scores import Count, count_mentions, score

REORDERINGS = ("copy_sort", "sort", "reverse", "shuffle")
MENTION = ["dataset", "model", "seed", "mention"]
_EDIT = ["part", "mention"]  # a part is one run's rows under one condition
_DROPPED = (*REORDERINGS, "copy_sort_mention")


def _other_pairs(clean: pd.DataFrame, changed: pd.DataFrame) -> pd.DataFrame:
    """Each clean row without the pairs that changed, if any are left.

    The numbers of pairs, matches and errors are exact. Where an edit of the candidate changes only some of a mention's
    pairs, the rows do not say which kind of error is left, and missed matches are counted first.
    """
    sums = changed.groupby(_EDIT)[["pairs", "tp", "fn", "clean_errors"]].sum()
    done = sums.reindex(pd.MultiIndex.from_frame(clean[_EDIT]), fill_value=0).set_axis(clean.index)
    pairs, matches = clean["pairs"] - done["pairs"], clean["tp"] + clean["fn"] - done["tp"] - done["fn"]
    errors = clean["clean_errors"] - done["clean_errors"]
    missed = np.minimum(errors, np.minimum(matches, clean["fn"]))
    counts = {"tp": matches - missed, "fp": errors - missed, "fn": missed, "clean_errors": errors, "agreeing": pairs}
    return clean.assign(confidence=clean["confidence"] * pairs / clean["pairs"], pairs=pairs, **counts)[pairs > 0]


def _other_mentions(clean: pd.DataFrame, changed: pd.DataFrame) -> pd.DataFrame:
    return clean[~pd.MultiIndex.from_frame(clean[_EDIT]).isin(pd.MultiIndex.from_frame(changed[_EDIT]))]


def with_unchanged(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, and for each transformation a copy of the clean ones that it did not change.

    `as_authors` marks those that the authors score.
    """
    run, is_edit = MENTION[:3], ~rows["condition"].isin(["clean", "train"])
    places = {
        "run": rows.groupby(run, sort=False).ngroup(),
        "part": rows.groupby([*run, "condition"], sort=False).ngroup(),
    }
    rows = rows.assign(changed=is_edit, as_authors=True, **places)
    edits = rows.loc[is_edit, ["run", "part", "condition"]].drop_duplicates("part")
    copies = edits.merge(rows[rows["condition"] == "clean"].drop(columns=["part", "condition"]), on="run")
    left = (_other_pairs if "pairs" in rows else _other_mentions)(copies, rows[is_edit])
    both = pd.concat([rows, left.assign(as_authors=~left["condition"].isin(_DROPPED))], ignore_index=True)
    return both.sort_values(list(places), kind="stable", ignore_index=True).drop(columns=list(places))


def clean_pairs_behind(rows: pd.DataFrame) -> pd.DataFrame:
    """Clean rows from transformed ones, which count the errors made before the change. Good for accuracy, not F1."""
    whole = rows.sort_values("pairs", ascending=False, kind="stable").drop_duplicates(MENTION).sort_index()
    matches, errors = whole["tp"] + whole["fn"], whole["clean_errors"]
    missed = np.minimum(errors, matches)
    counts = {"tp": matches - missed, "fp": errors - missed, "fn": missed, "agreeing": whole["pairs"]}
    return whole.assign(condition="clean", confidence=np.nan, **counts)


def score_each_way(rows: pd.DataFrame, metrics: Sequence[str], count: Count = count_mentions) -> pd.DataFrame:
    """The slice `all` is as the authors score, `changed` drops all unchanged input, and `kept` keeps a reordering's."""
    rows = with_unchanged(rows)
    table = score(rows, metrics, ["as_authors", "changed"], count).replace({"slice": {"as_authors": "all"}})
    kept = score(rows[rows["condition"].isin(REORDERINGS)], metrics, count=count).assign(slice="kept")
    return pd.concat([table, kept], ignore_index=True)
