"""Transformations by name. Adding one is one function under `@register`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Literal, TypeVar

from lib.errors import ParameterError
from lib.storage import fingerprint

Kind = Literal["variant", "reorder", "destructive", "keep"]
Rule = TypeVar("Rule", bound=Callable[..., list[str]])
CHAIN_WIDTH = 16  # variants carried from one step of a chain to the next


@dataclass(frozen=True)
class Transformation:
    """One or more rules, each `rule(text, rng) -> variants`, applied in turn.

    A rule's keyword-only arguments name what else it needs: `terms`, `words`, `importance` or `fraction`.
    """

    name: str
    kind: Kind
    rules: tuple[Callable[..., list[str]], ...]
    edits_candidate: bool = False  # the output replaces the candidate's name, and the mention stays

    @property
    def needs(self) -> set[str]:
        return {name for rule in self.rules for name in _needs(rule)}

    @property
    def key(self) -> str:
        """Changes when a rule is edited, so cached predictions do not outlive it."""
        return fingerprint(self.name, self.kind, self.edits_candidate, [_source(rule) for rule in self.rules])

    def __call__(self, text: str, rng: Random, **context: Any) -> list[str]:
        """A step that has nothing to change in a text passes it on."""
        texts = [text]
        for rule in self.rules:
            texts = sample(texts, CHAIN_WIDTH, rng)
            given = {name: context[name] for name in _needs(rule) if name in context}
            texts = list(dict.fromkeys(new for old in texts for new in rule(old, rng, **given) or [old]))
        return texts


def _needs(rule: Callable[..., list[str]]) -> Sequence[str]:
    return inspect.getfullargspec(rule).kwonlyargs


def _source(rule: Callable[..., list[str]]) -> str:
    try:
        return inspect.getsource(rule)
    except OSError:  # typed at a prompt
        return repr((rule.__code__.co_code, rule.__code__.co_consts))


def sample(texts: list[str], limit: int, rng: Random) -> list[str]:
    return rng.sample(texts, limit) if len(texts) > limit else texts


_REGISTRY: dict[str, Transformation] = {}
TRANSFORMATIONS: Mapping[str, Transformation] = _REGISTRY


def register(name: str, kind: Kind, edits_candidate: bool = False) -> Callable[[Rule], Rule]:
    def add(rule: Rule) -> Rule:
        _REGISTRY[name] = Transformation(name, kind, (rule,), edits_candidate)
        return rule

    return add


def register_chain(name: str, kind: Kind, *steps: str) -> None:
    _REGISTRY[name] = Transformation(name, kind, tuple(rule for step in steps for rule in lookup(step).rules))


def lookup(name: str) -> Transformation:
    if name not in _REGISTRY:
        raise ParameterError(f"there is no transformation called {name!r}; choose from {', '.join(_REGISTRY)}")
    return _REGISTRY[name]
