"""The one way in which the linker reads a name or a mention. Spellings of one thing read alike, and nothing else does.

Each step is applied to both sides, so a rule that goes a little too far does harm only if it merges two names. Those
are then told apart by how they are written.
"""

import re
import unicodedata
from functools import lru_cache

from roman import toRoman

from normprobe.text.names import DASHES, IGNORED, MINUS

_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'", "ʼ": "'", "→": " to "}
)
_WORD = re.compile(r"\d+(?:\.\d+)?|[a-z\x80-\U0010ffff]+")
_PLAIN = re.compile(r"[a-z]+(?:(?:,? |-)[a-z]+)*")
_HYPHEN_BEFORE = r"(?:\w+(?:ed|ing)|like|dependent|free|cells?|onset|type|specific|resistant|sensitive)\b"
_SYMBOLS = [
    (re.compile(pattern), words)
    for pattern, words in {
        r"(?<=\w)'s\b": "",
        r"\+/?-(?!\w\w)|±": " plusminus ",
        r"-+>": " to ",
        r"<=|=<|≤|⩽": " under or equal ",
        r">=|=>|≥|⩾": " over or equal ",
        r"<": " under ",
        r">": " over ",
        r"\+(?:ve\b)?": " positive ",
        rf"(?<=[a-z]{{3}})- (?={_HYPHEN_BEFORE})": " ",  # a space that slipped in after a hyphen
        r"\b(non|anti|pre|post|all|cis|trans|[dlntx])- ": r"\1 ",
        rf"-ve\b|{MINUS.pattern}": " negative ",
        r"%": " percent ",
        r"(?<![\d,.])(\d+),(\d\d?)(?= ?(?:percent|[mk]?g|ml|mcg|[mc]m)\b)": r"\1.\2",  # a decimal comma
        r"(?<=\d),(?=\d{3}(?![\d-]))": "",  # between thousands
        r"(?<![\w.])\.(?=\d)": "0.",
        r"(?<=\d)(?:st|nd|rd|th)\b": "",
    }.items()
]
_PHRASES = [
    (re.compile(pattern), words)
    for pattern, words in {
        r"\b(?:(?:less|younger|lower|fewer) than|below)(?= \d| or equal)": "under",
        r"\b(?:(?:more|greater|older|higher) than|above)(?= \d| or equal)": "over",
        r"\bor equal to\b": "or equal",
        r"\bnon (?=[a-z])": "non",
        r"\bwith no\b": "without",
    }.items()
]
_HAS_PHRASE = re.compile("than|below|above|equal|non |with no")
_AMERICAN = [
    (re.compile(pattern), spelling)
    for pattern, spelling in {
        r"ae(?![rl]|$)": "e",  # anaemia, but not aerobic, Michael or vertebrae
        r"^oe|(?<=o)oe|(?<=rrh)oe|(?<=pn)oe|(?<=[hxl])oe(?=dem)|(?<=^[fc])oe(?=t|li)|(?<=m)oe(?=b|o)": "e",
        r"(?<=c)oe(?=le)": "e",
        r"(?<=\w{2}[^f-ks\W])our(?=s?$|al|ed|less|ig)|(?<=od)our|(?<=behavi)our|(?<=rig)our": "or",
        r"(?<=\w\w[bt])re(?=s?$)": "er",
        r"(?<=\w{3}[iy])s(?=ation|ed$|ing$|er$)": "z",
        r"sulph": "sulf",
        r"^leuc(?=o|em)": "leuk",
        r"^aluminium": "aluminum",
        r"^grey": "gray",
        r"^ageing": "aging",
    }.items()
]
_MAY_BE_BRITISH = re.compile("ae|oe|our|[bt]res?$|[iy]s[aei]|sulph|leuc|^(?:alum|grey|age)")
_NOT_PLURAL = {
    *("aids", "ascites", "atlas", "biceps", "caries", "diabetes", "facies", "feces", "forceps", "herpes", "lens"),
    *("measles", "mumps", "pancreas", "psoas", "rabies", "rickets", "scabies", "series", "shingles", "species"),
}
_SINGULARS = [
    (re.compile(pattern), ending)
    for pattern, ending in {
        r"(?<=\w\w)ies$": "y",
        r"(?:(?<=ss)|(?<=x)|(?<=[cs]h)(?<!ach)|(?<=(?:vir|sin|fet|lex|all)us))es$": "",
        r"(?:(?<=\w{3}o)(?<!gluco)(?<!verdo)|(?<=sta)|(?<=\wly)|(?<=the)|(?<=pare)|(?<=ia))ses$": "sis",
        r"(?<=oma)ta$|(?<=\w{3}a)e$": "",
        r"(?<=\w\w[^sui])s$": "",
    }.items()
]
_NUMBERS = {
    word: str(value)
    for words in (
        "one two three four five six seven eight nine ten eleven twelve",
        "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth",
    )
    for value, word in enumerate(words.split(), 1)
}
_WORDS = {
    **_NUMBERS,
    "pos": "positive",
    "neg": "negative",
    "the": "",
    "lamda": "lambda",
    "feet": "foot",
    "teeth": "tooth",
    "children": "child",
    "testes": "testis",
    "varices": "varix",
    **{f"{stem}i": f"{stem}us" for stem in ("bronch", "calcul", "embol", "fung", "nev", "nucle", "thromb")},
    "diverticula": "diverticulum",
    "ganglia": "ganglion",
}
_ROMAN = {toRoman(value).lower(): str(value) for value in range(1, 40)}
_NUMERAL = re.compile(f"({'|'.join(sorted(_ROMAN, key=len, reverse=True))})([a-h]?)")
_COUNTED = {  # words after which a letter is a numeral: factor X, but trisomy X
    *("type", "subtype", "stage", "grade", "class", "factor", "group", "phase", "complex", "nerve", "level"),
    *("collagen", "form", "category", "degree", "zone"),
}
_BEFORE_A_PRONOUN = {"and", "but", "that", "when", "so", "if", "like", "as", "because"}
_AFTER_A_PRONOUN = {"am", "m", "was", "have", "had", "can", "could", "feel", "felt"}


def plain_letters(text: str) -> str:
    """In lower case, without the accents of Latin and Greek letters. The marks of other scripts are letters."""
    if text.isascii():
        return text.lower()
    text = DASHES.sub("-", unicodedata.normalize("NFKD", IGNORED.sub("", text)).casefold()).translate(_LETTERS)
    text = unicodedata.normalize("NFC", re.sub(r"(?<=[a-zα-ω])[\u0300-\u036f]+", "", text))
    text = re.sub(r"(?<![α-ω])[α-ω]{1,2}(?![α-ω])", _greek_names, text)
    return "".join(map(_kept, text))


def _greek_names(letters: re.Match[str]) -> str:
    """As words of their own. No space is put after a dash, which would make it a minus."""
    text, (start, end) = letters.string, letters.span()
    names = " ".join(unicodedata.name(letter).split()[-1].lower() for letter in letters[0])
    return " " * text[start - 1 : start].isalnum() + names + " " * text[end : end + 1].isalnum()


def _kept(char: str) -> str:
    if char.isdecimal():
        return str(unicodedata.decimal(char))
    return char if char.isascii() or char in "±≤≥⩽⩾" or unicodedata.category(char)[0] in "LMN" else " "


def spell_symbols(text: str) -> str:
    """Signs and comparisons as words, and numbers with a point alone: `ER-, <.5` is `er negative, under 0.5`."""
    for pattern, words in _SYMBOLS:
        text = pattern.sub(words, text)
    return text


def american(word: str) -> str:
    for pattern, spelling in _AMERICAN if _MAY_BE_BRITISH.search(word) else ():
        word = pattern.sub(spelling, word)
    return word


def singular(word: str) -> str:
    for pattern, ending in _SINGULARS if word[-1] in "sae" and word not in _NOT_PLURAL else ():
        if (changed := pattern.sub(ending, word)) != word:
            return changed
    return word


@lru_cache(2**17)
def _word(word: str) -> str:
    if word[0].isdecimal():
        whole, _, decimals = word.partition(".")
        return f"{whole.lstrip('0') or 0}.{decimals.rstrip('0')}".removesuffix(".")
    word = singular(american(word))
    return _WORDS.get(word, word)


def _arabic(before: str, numeral: re.Match[str], after: str) -> str:
    """`ii` is always a number. So are `i` and `v` after a noun, and `x`, `xx` or `via` only after such as `type`."""
    roman, letter = numeral.groups()
    if roman in ("i", "v") and not letter:
        is_number = bool(before) and before not in _BEFORE_A_PRONOUN and after not in _AFTER_A_PRONOUN
    else:
        is_number = roman.endswith("ii") or not (letter or roman.strip("x") == "")
    return f"{_ROMAN[roman]} {letter}".strip() if is_number or before in _COUNTED else numeral[0]


def read(text: str) -> str:
    """`Non-Hodgkin's Lymphomas, Stage IIb` is `nonhodgkin lymphoma stage 2 b`. Text with no word in it stays."""
    plain = plain_letters(text).strip()
    words = [
        word for word in map(_word, _WORD.findall(plain if _PLAIN.fullmatch(plain) else spell_symbols(plain))) if word
    ]
    for at, word in enumerate(words):
        if word[0] in "ivx" and (numeral := _NUMERAL.fullmatch(word)):
            words[at] = _arabic(words[at - 1] if at else "", numeral, "".join(words[at + 1 : at + 2]))
    joined = " ".join(words)
    for pattern, phrase in _PHRASES if _HAS_PHRASE.search(joined) else ():
        joined = pattern.sub(phrase, joined)
    return joined or text.strip()
