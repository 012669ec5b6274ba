"""Adv-Rank (Zhou et al. 2020) on word embeddings: move one name up or down one mention's ranking.

An item is a mention q and a target name c; X is the gallery, and d the cosine distance.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from lib.protocols import Exposed

NEIGHBOURS = 5


class Attack(NamedTuple):
    moves_mention: bool  # else the name
    raises: bool  # else lowers
    xi: float = 0.0  # weight of the term that keeps the mention's nearest names near
    universal: bool = False
    random: bool = False  # the control: random signs instead of gradients


_BASIC = {
    "MA+": Attack(True, True),
    "MA-": Attack(True, False),
    "CA+": Attack(False, True),
    "CA-": Attack(False, False),
}
ATTACKS = {
    **_BASIC,
    "noise": Attack(True, True, random=True),
    "noise top 1%": Attack(True, False, random=True),
    "MA+ keeping meaning": Attack(True, True, xi=1.0),
    "MA- keeping meaning": Attack(True, False, xi=100.0),
    **{f"universal {name}": attack._replace(universal=True) for name, attack in _BASIC.items()},
}


def distances(queries: Tensor, gallery: Tensor) -> Tensor:
    """Between unit vectors."""
    return 1 - queries @ gallery.T


def _gaps(q: Tensor, c: Tensor, gallery: Tensor) -> Tensor:
    """d(q, c) - d(q, x) for every x: positive where x outranks the target."""
    return 1 - (q * c).sum(1, keepdim=True) - distances(q, gallery)


def _mean_over_others(values: Tensor, targets: Tensor) -> Tensor:
    return values.scatter(1, targets[:, None], 0.0).sum(1) / (values.shape[1] - 1)


def rank_loss(q: Tensor, c: Tensor, gallery: Tensor, targets: Tensor, raises: bool) -> Tensor:
    """For each item, the mean of [d(q, c) - d(q, x)]+ to raise c, or of [d(q, x) - d(q, c)]+ to lower it.

    The four attacks differ only in `raises` and in whether q or c carries the perturbation.
    `targets` are the places of the clean c in the gallery, which are left out of X.
    """
    gaps = _gaps(q, c, gallery)
    return _mean_over_others((gaps if raises else -gaps).clamp(min=0), targets)


def normalized_rank(q: Tensor, c: Tensor, gallery: Tensor, targets: Tensor) -> Tensor:
    """The share of the gallery that is nearer to q than c is: 0 is the top."""
    return _mean_over_others((_gaps(q, c, gallery) > 0).float(), targets)


def item_loss(attack: Attack, q: Tensor, gallery: Tensor, targets: Tensor) -> Callable[[Tensor], Tensor]:
    """The loss of each item, as a function of the vectors that the attack moves."""
    nearest = distances(q, gallery).scatter(1, targets[:, None], torch.inf).topk(NEIGHBOURS, largest=False).indices

    def loss(moved: Tensor) -> Tensor:
        if not attack.moves_mention:
            return rank_loss(q, moved, gallery, targets, attack.raises)
        total = rank_loss(moved, gallery[targets], gallery, targets, attack.raises)
        for kept in nearest.T if attack.xi else ():
            total = total + attack.xi / NEIGHBOURS * rank_loss(moved, gallery[kept], gallery, kept, raises=True)
        return total

    return loss


def radius(exposed: Exposed, epsilon: float) -> float:
    """ε is relative to the root mean square of the word embeddings."""
    return epsilon * float(exposed.tokens.square().mean().sqrt())


def descend(exposed: Exposed, loss: Callable[[Tensor], Tensor], bound: float, steps: int, shared: bool) -> Tensor:
    """Signed gradient steps inside the L∞ ball. `shared` fits one vector for every piece of every text."""
    r = torch.zeros_like(exposed.embedded[0, 0] if shared else exposed.embedded, requires_grad=True)
    for step in range(steps):
        moved = exposed.forward(exposed.embedded + r * exposed.editable[..., None])
        (gradient,) = torch.autograd.grad(loss(moved).sum(), r)
        size = 4 * bound * (steps - step) / (steps * (steps + 1))  # shrinking steps that add up to the diameter
        r = (r - size * gradient.sign()).clamp(-bound, bound).detach().requires_grad_()
    return r.detach()


def noise(exposed: Exposed, bound: float, generator: torch.Generator) -> Tensor:
    """A random corner of the ball, so at least as large as any attack."""
    signs = torch.randint(2, exposed.embedded.shape, generator=generator) * 2 - 1
    return bound * signs.to(exposed.embedded)


def snap(exposed: Exposed, r: Tensor) -> Tensor:
    """The offsets that take each piece to the real token nearest to its perturbed embedding."""
    moved = (exposed.embedded + r)[exposed.editable]
    nearest = torch.cat([torch.cdist(part, exposed.tokens).argmin(1) for part in moved.split(1024)])
    snapped = torch.zeros_like(exposed.embedded)
    snapped[exposed.editable] = exposed.tokens[nearest] - exposed.embedded[exposed.editable]
    return snapped
