"""The one training loop: AdamW, mixed precision, the best epoch on dev, and a resume point after each epoch."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.amp import GradScaler
from torch.optim import Optimizer

from normprobe.errors import ModelError
from normprobe.link.hardware import Hardware
from normprobe.progress import progress
from normprobe.protocols import Answer, Normalizer
from normprobe.storage import atomic, seed_from
from normprobe.text.corpus import Corpus

T = TypeVar("T")
History = list[dict[str, float]]
Backward = Callable[[Tensor], None]


@dataclass(frozen=True)
class Schedule:
    epochs: int = 2
    rate: float = 1e-4
    batch: int = 32
    weight_decay: float = 0.01
    warmup: float = 0.1  # share of the steps; the rate then falls linearly to zero
    freeze_words: bool = False  # on a CPU, updating a transformer's word embeddings is much of a step
    seed: int = 0
    decay: bool = True  # without it, the rate is the same at every step

    def rate_at(self, done: float) -> float:
        """When this share of the steps is done."""
        factor = done / self.warmup if done < self.warmup else (1 - done) / (1 - self.warmup)
        return self.rate * factor if self.decay else self.rate


def shuffled_batches(count: int, size: int, rng: np.random.Generator, limit: int | None = None) -> list[np.ndarray]:
    order = rng.permutation(count)[:limit]
    return [order[start : start + size] for start in range(0, len(order), size)]


def _copy(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: weight.detach().cpu().clone() for name, weight in weights.items()}


def _save(
    path: Path, weights: dict[str, Tensor], best: dict[str, Tensor], optimizer: Optimizer, notes: dict[str, object]
) -> None:
    groups = {"now": _copy(weights), "best": best} | {str(n): s for n, s in optimizer.state_dict()["state"].items()}
    tensors = {f"{group}/{name}": t.contiguous() for group, members in groups.items() for name, t in members.items()}
    with atomic(path) as scratch:
        save_file(tensors, scratch, {"notes": json.dumps(notes)})


def _resume(
    path: Path, network: torch.nn.Module, optimizer: Optimizer, scaler: GradScaler
) -> tuple[dict[str, Tensor], History]:
    groups: dict[str, dict[str, Tensor]] = {}
    try:
        with safe_open(path, "pt") as stored:
            notes = json.loads(stored.metadata()["notes"])
            for key in stored.keys():  # noqa: SIM118 (not a dict)
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = stored.get_tensor(key).clone()
    except (OSError, SafetensorError):  # absent or cut short: start again
        return {}, []
    network.load_state_dict(groups.pop("now"), strict=False)
    best = groups.pop("best")
    optimizer.load_state_dict(optimizer.state_dict() | {"state": {int(n): s for n, s in groups.items()}})
    # The file holds every tensor row by row, but a weight may lie column by column, as in checkpoints that came from
    # TensorFlow. The fused optimizer walks a weight and its averages through memory together, so they must lie alike.
    for weight, state in optimizer.state.items():
        for name in ("exp_avg", "exp_avg_sq"):
            state[name] = torch.empty_like(weight).copy_(state[name])
    scaler.load_state_dict(notes["scaler"])
    return best, notes["history"]


def fit(
    network: torch.nn.Module,
    batches: Callable[[np.random.Generator], Sequence[T]],
    step: Callable[[T, Backward], None],
    dev_score: Callable[[], float],
    schedule: Schedule,
    hardware: Hardware,
    resume: Path | None = None,
) -> History:
    """Train in place and leave the weights of the epoch with the best `dev_score`.

    `batches` lays out one epoch. `step` computes a batch's loss and hands it to its second argument.
    Each epoch is seeded on its own, so a resumed run ends with the same weights as an unbroken one.
    """
    if schedule.freeze_words:
        network.get_input_embeddings().requires_grad_(False)
    weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    optimizer = torch.optim.AdamW(weights.values(), schedule.rate, weight_decay=schedule.weight_decay, fused=True)
    scaler = hardware.scaler()
    best, history = _resume(resume, network, optimizer, scaler) if resume else ({}, [])
    losses: list[Tensor] = []  # read once an epoch, since each reading waits for the GPU

    def backward(loss: Tensor) -> None:
        losses.append(loss.detach())
        scaler.scale(loss).backward()

    for epoch in range(len(history), schedule.epochs):
        torch.manual_seed(seed := seed_from(schedule.seed, "epoch", epoch))
        planned = batches(np.random.default_rng(seed))
        network.train()
        losses.clear()
        for number, batch in enumerate(progress(planned, f"epoch {epoch + 1}/{schedule.epochs}")):
            done = (epoch + (number + 0.5) / len(planned)) / schedule.epochs
            optimizer.param_groups[0]["lr"] = schedule.rate_at(done)
            step(batch, backward)
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(weights.values(), 1.0, foreach=True)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        values = [loss.item() for loss in losses]
        if not values or not np.isfinite(np.median(values)):
            raise ModelError(f"training diverged or had no examples in epoch {epoch + 1} (rate {schedule.rate})")
        network.eval()
        history.append({"epoch": epoch + 1, "loss": float(np.nanmean(values)), "dev": float(dev_score())})
        if history[-1]["dev"] >= max(row["dev"] for row in history):
            best = _copy(weights)
        if resume and epoch + 1 < schedule.epochs:
            _save(resume, weights, best, optimizer, {"history": history, "scaler": scaler.state_dict()})
    network.load_state_dict(best, strict=False)
    network.eval()
    return history


def are_right(corpus: Corpus, mentions: pd.DataFrame, answers: Sequence[Answer]) -> np.ndarray:
    pairs = zip(answers, mentions["gold"], strict=True)
    return np.array([corpus.vocabulary.matches(answer.best.concept, gold) for answer, gold in pairs], dtype=bool)


def dev_accuracy(model: Normalizer, corpus: Corpus) -> float:
    dev = corpus.mentions("dev")
    return float(np.average(are_right(corpus, dev, model.normalize(dev["text"].tolist())), weights=dev["count"]))
