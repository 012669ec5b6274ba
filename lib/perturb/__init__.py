"""Transformations and attacks. They know models only by the protocols in lib.protocols."""

from lib.perturb.probes import KEEPING
from lib.perturb.registry import TRANSFORMATIONS, register, register_chain
from lib.perturb.rules import TABLE1
from lib.perturb.variants import Perturber

__all__ = ["KEEPING", "TABLE1", "TRANSFORMATIONS", "Perturber", "register", "register_chain"]
