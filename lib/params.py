"""Every parameter of the study, with its type and range. A profile in params/ states where it departs from these."""

import difflib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from lib.bundle import PARAMS
from lib.data.text import Preprocessing
from lib.data.textfile import numbered_lines
from lib.errors import InputError, ParameterError

Dataset = Literal["ncbi", "bc5cdr-disease", "bc5cdr-chemical", "hpo"]
CORPUS_ORDER = (  # in every table
    *("ncbi", "bc5cdr-disease", "bc5cdr-chemical", "cadec", "psytar", "smm4h", "hpo"),
    *("biosyn-ncbi", "biosyn-bc5cdr-disease"),
)
Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(gt=0, le=0.1)]
Name = Annotated[str, Field(min_length=1)]
T = TypeVar("T")
LOCATIONS = ("out", "cache", "replay", "rows_folder", "force")  # these say where results are, not what they are
TINY = "google/bert_uncased_L-2_H-128_A-2"


def _option(default: T, description: str, **limits: Any) -> T:
    return Field(default, description=description, **limits)


class Params(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)

    profile: Literal["smoke", "quick", "cpu", "colab", "paper"] = _option(
        "quick", "The file in params/ that fills the rest"
    )
    out: Name | None = _option(None, "Folder for results; else figures/PROFILE, and for cpu figures/rerun")
    cache: Name | None = _option(None, "Folder for models and predictions; else NORMPROBE_CACHE, else the user cache")
    replay: bool = _option(False, "Draw the results from stored rows, without corpora or training")
    rows_folder: Name | None = _option(None, "The rows to replay; figures/PROFILE/rows if not given")
    force: bool = _option(False, "Also replace files in out that an earlier run of this study did not write")
    device: Literal["auto", "cpu", "cuda"] = _option("auto", "Where networks run")
    precision: Literal["auto", "float32"] = _option("auto", "auto is mixed precision where the hardware has it")
    seeds: list[Seed] = _option([0], "Every model is trained and probed once for each", min_length=1)

    datasets: list[Dataset] = _option(["hpo"], "Corpora of the first paper", min_length=1)
    corpus: Name | None = _option(None, "A folder with your own train, test and vocabulary, in place of datasets")
    corpus_type: Name | None = _option(None, "The one type of annotation to keep from it, such as Disease")
    share_text: bool = _option(False, "Let worked examples show the text of a corpus that you supply")
    model: Name | None = _option(None, "Your own model, named as for an audit, to stand in Tables 1 and 5")
    chemical_vocabulary: Literal["mesh", "ctd"] = _option("mesh", "ctd is the paper's, and must be downloaded")
    hpo_root: Name = _option("HP:0000118", "The branch of HPO that is the vocabulary")
    hpo_mentions: int = _option(2000, "Synonyms held out as mentions, over the three splits", ge=20)
    expand_abbreviations: bool = _option(True, "Write out abbreviations that the abstract defines")
    lowercase: bool = _option(True, "Lower-case mentions and names")
    strip_punctuation: bool = _option(True, "Turn punctuation into spaces")
    split_composites: bool = _option(False, "Answer coordinated mentions part by part")

    max_variants: Count = _option(3, "Variants sampled for each mention and transformation")
    fraction: Share = _option(0.0, "Share of words that Drop, Repeat and Replace edit; 0 is one word")
    importance: Literal["gradient", "deletion"] = _option("deletion", "How those, and Copy-One, choose a word")

    retriever: Literal["tfidf", "bm25"] = _option("tfidf", "Finds the ranker's ten candidates")
    ranker_encoders: list[Name] = _option([TINY], "Hugging Face names or folders", min_length=1)
    ranker_pairs: Literal["names", "concepts"] = _option("concepts", "What the ranker of our analysis is trained on")
    ranker_epochs: Count = _option(2, "The best on dev is kept")
    ranker_rate: Rate = _option(3e-4, "Peak learning rate")
    ranker_batch: Count = _option(32, "Pairs in a step")
    spread_seeds: list[Seed] = _option([], "For the spread of the first ranker over seeds; empty is seeds")
    freeze_words: bool = _option(True, "Leave a transformer's word embeddings untrained")

    large_encoder: Name | None = _option(None, "One more ranker on the first corpus, which notebook 09 adds")
    large_epochs: Count = _option(1, "For large_encoder; the best on dev is kept")
    large_rate: Rate = _option(3e-5, "Its peak learning rate")
    extra_seeds: list[Seed] = _option([], "More seeds of the first ranker, which notebook 09 adds to its spread")

    triplet_encoders: list[Name] = _option([TINY], "Hugging Face names or folders", min_length=1)
    chemical_encoder: Name | None = _option(None, "A smaller encoder for dense search over the chemical names")
    pooling: Literal["auto", "mean", "cls"] = _option("auto", "Of the triplet encoders; auto is each one's own")
    triplet_epochs: Count = _option(1, "The best on dev is kept")
    triplet_rate: Rate = _option(3e-4, "Peak learning rate")
    chemical_rate: Rate = _option(3e-4, "Peak learning rate for chemical_encoder")
    triplet_warmup: float = _option(0.1, "Share of the steps over which the rate rises", ge=0, lt=1)
    triplet_batch: int = _option(384, "Names among which triplets are mined", ge=6)
    triplet_chunk: Count = _option(384, "Names whose activations are held at once; it does not change the mining")
    triplet_names: int = _option(0, "Names sampled for each epoch; 0 is all", ge=0)

    attack_datasets: list[Dataset] = _option([], "Corpora for Adv-Rank; empty is all of datasets")
    attack_items: int = _option(64, "Test mentions sampled for Adv-Rank", ge=4)
    attack_gallery: int = _option(2000, "Names sampled as the gallery that ranks are measured in", ge=200)
    attack_steps: Count = _option(10, "Signed gradient steps")
    epsilons: list[Annotated[float, Field(gt=0, le=100)]] = _option(
        [0.03, 0.1, 0.3, 1.0], "Radii of the attack, in root-mean-square word-embedding values", min_length=1
    )
    sibling_encoder: Name = _option(TINY, "Its untuned [CLS] vectors give LSEC's cosines")
    alpha: float = _option(0.75, "LSEC appends a sibling only if its cosine is under this", ge=-1, le=1)

    mitigation_dataset: Dataset | None = _option(None, "The corpus of Table 6; else the first of datasets")
    entropy_weight: float = _option(0.1, "λ of entropic regularization", ge=0)
    lambdas: list[Annotated[float, Field(ge=0)]] = _option(
        [0.01, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0, 5.0], "The λ sweep", min_length=1
    )
    sweep_encoder: Name = _option(TINY, "Encoder for the λ sweep")
    sweep_rate: Rate = _option(3e-4, "Peak learning rate in the λ sweep")
    probe_items: int = _option(500, "Most mentions in a generated probe set, such as word_salad", ge=10)
    search_items: int = _option(50, "Distinct test mentions sampled for the search attack", ge=1)
    search_budget: int = _option(45, "Queries that the search attack may spend on a mention", ge=3)
    hardened_epochs: Count = _option(2, "Of tuning the triplet encoder on mentions and their variants")
    hardened_rate: Rate = _option(1e-4, "Its peak learning rate; scaled for chemical_encoder as chemical_rate is")
    false_rejection: float = _option(0.05, "Share of dev mentions that the hardened model may reject", ge=0, lt=1)

    ugt_datasets: list[Literal["cadec", "psytar", "smm4h", "hpo"]] = _option(
        ["hpo"], "Corpora of the second paper", min_length=1
    )
    ugt_concepts: int = _option(150, "HPO terms whose lay synonyms are the phrases", ge=5)
    custom_folds: Literal["published", "own"] = _option("published", "Of CADEC and PsyTAR; own makes them anew")
    ugt_folds: int = _option(0, "Folds that any row uses; 0 is all", ge=0)
    transformer_folds: int = _option(2, "Folds that the fine-tuned rows use; 0 is all", ge=0)
    smm4h_folder: Name | None = _option(None, "Your copy of SMM4H 2017 subtask 3")
    cadec_folder: Name | None = _option(None, "Your copy of CADEC's brat files, for own custom folds")
    elmo_folder: Name | None = _option(None, "Holds ELMo's *weights.hdf5 and *options.json")
    word2vec_file: Name | None = _option(None, "Word vectors in word2vec format; trained on each fold if not given")
    mrconso_file: Name | None = _option(None, "UMLS MRCONSO.RRF, for more terms in TF-IDF (MAX)")
    recurrent_epochs: Count = _option(8, "For the GRU and LSTM rows; the best on dev is kept")
    recurrent_rate: Rate = _option(1e-2, "Their peak learning rate")
    recurrent_batch: Count = _option(64, "Their phrases in a step")
    ugt_encoder: Name = _option(TINY, "Encoder of the fine-tuned and frozen rows")
    kernel_encoder: Name = _option(TINY, "Sentence encoder of the kernel row")
    bert_epochs: Count = _option(3, "For the fine-tuned rows; the best on dev is kept")
    bert_rate: Rate = _option(3e-4, "Their peak learning rate")
    bert_batch: Count = _option(64, "Their phrases in a step")

    linkers_folder: Name | None = _option(None, "Holds environments named gilda, text2term and scispacy")

    @field_validator("*", mode="before")
    @classmethod
    def _from_command_line(cls, value: object, info: ValidationInfo) -> object:
        """papermill's -p gives `false` and `a,b` as text, and one number where a list is wanted."""
        wanted = cls.model_fields[info.field_name or ""].annotation
        if get_origin(wanted) is list and not isinstance(value, list):
            return (
                [parse_value(part) for part in value.split(",") if part.strip()] if isinstance(value, str) else [value]
            )
        if isinstance(value, list) and get_origin(wanted) is list:
            return [parse_value(item) if isinstance(item, str) else item for item in value]
        if value == "" and type(None) in get_args(wanted):  # None already means "as in the profile"
            return None
        if isinstance(value, Path):
            return str(value)
        if wanted in (bool, int, float):
            return parse_value(value) if isinstance(value, str) else value
        return str(value) if type(value) is int else value

    @field_validator("*")
    @classmethod
    def _distinct(cls, value: object) -> object:
        if isinstance(value, list) and len(set(value)) < len(value):
            raise ValueError("a value is listed twice")
        return value

    @field_validator("device", mode="before")
    @classmethod
    def _not_mps(cls, value: object) -> object:
        if value == "mps":
            raise ValueError("Apple's GPU (MPS) is not supported, since it lacks float64; choose cpu")
        return value

    @field_validator("ugt_datasets")
    @classmethod
    def _has_folds(cls, value: list[str]) -> list[str]:
        if value == ["smm4h"]:
            raise ValueError("smm4h has one official split, so list a corpus with folds beside it")
        return value

    @property
    def own_dataset(self) -> str | None:
        """What the tables call `corpus`: its folder's name, unless that is taken or could start a formula."""
        name = Path(self.corpus).name if self.corpus else None
        taken = (*CORPUS_ORDER, *get_args(Params.model_fields["profile"].annotation), "replay", "rerun")
        return f"own-{name}" if name and (name.casefold() in taken or not name[0].isalnum()) else name

    @property
    def results_name(self) -> str:
        """Of the folder under figures/, so that your corpus's rows do not join a profile's."""
        return self.own_dataset or self.profile

    def is_private(self, dataset: str) -> bool:
        """Does a corpus come from the reader's own files, whose text is not to be shown?"""
        supplied = {self.own_dataset: self.corpus, "smm4h": self.smm4h_folder, "cadec": self.cadec_folder}
        return bool(supplied.get(dataset)) and not self.share_text

    def uses_chemical_encoder(self, dataset: str) -> bool:
        return dataset == "bc5cdr-chemical" and self.chemical_encoder is not None

    def dense_encoders(self, dataset: str) -> list[str]:
        """The encoders of triplet search on a corpus."""
        return [str(self.chemical_encoder)] if self.uses_chemical_encoder(dataset) else self.triplet_encoders

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(self.expand_abbreviations, self.lowercase, self.strip_punctuation, self.split_composites)


def parse_value(text: str) -> bool | int | float | str:
    """A truth value or number, if the text is one. YAML alone would read 1e-5 as text."""
    text = text.strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text


def read_params_file(path: Path) -> dict[str, object]:
    """Lines of `name: value`, where a value may be a list. Deeper nesting is refused before it is built."""
    text, depth = "\n".join(line for _, line in numbered_lines(path, limit=2**20)), 0
    too_deep = "is nested too deeply; a parameter is one value or a list of values"
    try:
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > 2:
                raise InputError(path, event.start_mark.line + 1 if event.start_mark else None, too_deep)
        values = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(path, mark and mark.line + 1, str(getattr(error, "problem", error))) from None
    if not isinstance(values, dict):
        raise InputError(path, None, "expected lines of `name: value`")
    for name, value in values.items():  # YAML's aliases nest without brackets
        if isinstance(value, dict) or (isinstance(value, list) and any(isinstance(v, list | dict) for v in value)):
            raise InputError(path, None, f"{name} {too_deep}")
    return {str(name): value for name, value in values.items()}


def _validated(values: Mapping[str, object]) -> Params:
    try:
        return Params.model_validate(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            name = str(problem["loc"][0])
            if problem["type"] == "extra_forbidden":
                close = difflib.get_close_matches(name, Params.model_fields, 1)
                problems.append(f"{name}: no such parameter" + (f"; did you mean {close[0]}?" if close else ""))
            else:
                problems.append(f"{name}: {problem['msg']}, got {problem['input']!r}")
        raise ParameterError("\n".join(problems)) from None


def _on_own_corpus(given: Mapping[str, object], usual: Mapping[str, object]) -> Params:
    own = _validated({"corpus": os.path.abspath(os.path.expanduser(str(given["corpus"])))})
    lists = {"datasets": [own.own_dataset], "attack_datasets": [], "mitigation_dataset": None}
    for name, value in lists.items():
        if given.get(name, value) not in (value, usual.get(name), own.own_dataset, ""):
            raise ParameterError(f"{name}: corpus takes its place, so give one or the other")
    params = load_params(**{name: value for name, value in given.items() if name not in (*lists, "corpus")})
    return params.model_copy(update=lists | {"corpus": own.corpus})


def load_params(**overrides: object) -> Params:
    """A profile with overrides. None leaves the profile's value."""
    given = {name: value for name, value in overrides.items() if value is not None or name not in Params.model_fields}
    profile = _validated({"profile": given.get("profile", "quick")}).profile
    usual = read_params_file(PARAMS / f"{profile}.yaml")
    if given.get("corpus"):
        return _on_own_corpus(given, usual)
    params = _validated(usual | given)
    if params.rows_folder and not params.replay:
        raise ParameterError("rows_folder: it is read only in a replay; set replay too")
    if params.cadec_folder and "custom_folds" not in given:
        params = params.model_copy(update={"custom_folds": "own"})
    if params.cadec_folder and params.custom_folds == "published":
        raise ParameterError("cadec_folder: the published custom folds do not read it; set custom_folds to own")
    if "datasets" in given and "attack_datasets" not in given:  # or the profile's list would overrule the user's
        kept = [name for name in params.attack_datasets if name in params.datasets]
        return params.model_copy(update={"attack_datasets": kept})
    return params
