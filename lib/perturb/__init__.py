"""The first paper's attacks, and the sixteen conditions of its Table 1."""

TABLE1 = (
    *("clean", "hyphenation", "subject_object", "number", "concatenation", "stemming"),
    *("h_soc", "h_soc_nr", "h_soc_nr_c_s", "copy_sort", "sort", "reverse", "shuffle"),
    *("drop", "repeat", "replace", "copy_one"),
)
ON_MENTION = tuple(name for name in TABLE1 if not name.startswith("copy_"))  # the copies edit the candidate instead
