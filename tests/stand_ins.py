"""Made-up files in the formats of the papers' corpora and vocabularies, under the real files' names."""

import gzip
import io
import json
import tarfile
from itertools import product

import openpyxl

from lib.corpora.abstracts import ARCHIVES, PREDICTIONS, SPLIT_FILES, VOCABULARIES
from lib.corpora.phrases import FILES, PUBLISHED_FOLDS

STAGES = ["acute", "chronic"]
DISEASES = (["heart", "liver", "lung"], {"cancer": "tumor", "failure": "insufficiency"})
CHEMICALS = (["zinc", "iron", "tin"], {"salt": "chloride", "oxide": "rust"})
WORDINGS = [
    ["{0} {1} {2}", "{2} of the {1} {0}"],
    ["{0} {2} in {1}"],
    ["{0} {3} of {1}", "{1} {2} {0} 2"],
]


def _concepts(first, heads, kinds):
    """Each is an id, its parent's id, and the words that fill a wording."""
    cells = enumerate(product(STAGES, heads, kinds), 10)
    return [(f"D{first}{n}", f"D{first}0{list(kinds).index(k)}", (s, head, k, kinds[k])) for n, (s, head, k) in cells]


def _names(words):
    return [wording.format(*words) for wording in ("{0} {1} {2}", "{0} {1} {3}")]


def _pubtator(wordings, **concepts_by_type):
    lines = []
    for type_, concepts in concepts_by_type.items():
        mentions = [(wording.format(*words), id_) for wording in wordings for id_, _, words in concepts]
        for text, id_ in [*mentions, (f"unlisted {type_} {len(wordings[0])}", "-1")]:
            at = len(lines)
            lines.append(f"{at}|t|{text}\n{at}|a|Made up.\n{at}\t0\t{len(text)}\t{text}\t{type_}\t{id_}\n")
    return lines


def _text_files():
    diseases, chemicals = _concepts(1, *DISEASES), _concepts(2, *CHEMICALS)
    files = {}
    for wordings, ncbi, cdr in zip(WORDINGS, SPLIT_FILES["ncbi"][0], SPLIT_FILES["bc5cdr-disease"][0], strict=True):
        files[ncbi] = _pubtator(wordings, SpecificDisease=diseases)
        files[cdr] = _pubtator(wordings, Disease=diseases, Chemical=chemicals)
    (medic, parents), (ctd, mesh, supplement) = VOCABULARIES["medic"], VOCABULARIES["ctd"]
    for name, concepts in ((medic, diseases), (ctd, chemicals)):
        files[name] = [f"{id_}||{'|'.join(_names(words))}" for id_, _, words in concepts]
    files[parents] = ["# DiseaseName\tDiseaseID\tParentIDs", *(f"{_names(w)[0]}\t{i}\t{p}" for i, p, w in diseases)]
    files[mesh] = [f"{parent}\tclass {parent}\t\t{parent}" for parent in sorted({p for _, p, _ in chemicals})]
    files[mesh] += [f"{id_}\t{_names(words)[0]}\t\t{parent}.{id_}" for id_, parent, words in chemicals]
    files[supplement] = ["C1\tpixie dust\t\tD200"]
    for at, name in enumerate(FILES["cadec"]):
        files[name] = ["\t".join(row) for row in phrases(WORDINGS[at % 3] + WORDINGS[at // 3 % 3])]
    for *parts, names in PUBLISHED_FOLDS.values():
        files[names] = [f"{code}\t{name}\r" for code, name, _ in phrases(WORDINGS[1])]
        for at, name in enumerate(parts):
            files[name] = [f'{code}\t"{phrase}, a lot"\r' for code, _, phrase in phrases(WORDINGS[at % 2 * 2])]
    pairs = [f"{_names(a)[1]},{_names(b)[0]},{int(a == b)}" for (*_, a), (*_, b) in product(diseases[:3], diseases)]
    files["paper1-pairs/val-data.csv.gz"] = ["query,candidate,label", *pairs]
    files["smm4h/task_3_normalization_training.txt"] = [f"1\t{p}\t{code}" for code, _, p in phrases(WORDINGS[0])]
    files["smm4h/task_3_normalization_evaluation.txt"] = [f"2\t{p}\t{code}" for code, _, p in phrases(WORDINGS[2])]
    return files


def write_biosyn(folder):
    """Each test mention is answered with its concept's first name. The last is a composite, which is half right."""
    diseases = _concepts(1, *DISEASES)
    entries = [f"{id_}||{name}" for id_, _, words in diseases for name in _names(words)]
    files = {"train_dictionary.txt": list(entries)}
    for split, wordings in zip(("train", "dev", "test"), WORDINGS, strict=True):
        files["test_dictionary.txt"] = list(entries)
        mentions = [
            (wording.format(*words), id_, _names(words)[0]) for wording in wordings for id_, _, words in diseases
        ]
        entries += [f"{id_}||{text}" for text, id_, _ in mentions]
        for at, (text, id_, _) in enumerate(mentions):
            files[f"processed_{split}/{at}.concept"] = [f"{split}{at}||0|9||Disease||{text}||{id_}"]
    files["processed_test/x.concept"] = [f"x||0|9||Disease||{mentions[0][0]}|{mentions[1][0]}||{mentions[0][1]}+D0"]
    (folder / "biosyn").mkdir(parents=True)
    for archive in ARCHIVES.values():
        with tarfile.open(folder / archive, "w:gz") as tar:
            for name, lines in files.items():
                member, content = tarfile.TarInfo(f"top/{name}"), "".join(f"{line}\n" for line in lines).encode()
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    queries = [{"mentions": [{"mention": text, "candidates": [{"name": name}]}]} for text, _, name in mentions]
    (folder / PREDICTIONS["biosyn-ncbi"]).write_text(json.dumps({"queries": queries}))
    return [*ARCHIVES.values(), *PREDICTIONS.values()]


def phrases(wordings):
    """(code, name, phrase)."""
    concepts = _concepts(10000, *DISEASES)[::2]
    return [(id_[1:], _names(words)[0], wording.format(*words)) for wording in wordings for id_, _, words in concepts]


def write_corpora(folder):
    """Returns the names of the files."""
    files = _text_files()
    for name, lines in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = "".join(f"{line}\n" for line in lines).encode()
        (folder / name).write_bytes(gzip.compress(content, mtime=0) if name.endswith(".gz") else content)
    book, (workbook,) = openpyxl.Workbook(), FILES["psytar"]
    sheet = book.create_sheet("ADR_Mapped")
    sheet.append(["id", "drug", "sentence", "ADRs", "UMLS1", "SNOMED-CT"])
    for code, name, phrase in phrases(sum(WORDINGS, [])):
        sheet.append([1, "drug", 1, phrase, "", f"{name} [A1/SNOMEDCT_US/FN/{code}]"])
    (folder / workbook).parent.mkdir(exist_ok=True)
    book.save(folder / workbook)
    return [*files, workbook, *write_biosyn(folder)]
