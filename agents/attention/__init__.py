"""What to attend to, when the state has several variables."""

from .agents import AllocatingAgent, InattentiveAgent
from .equilibrium import AttentionEquilibrium, attention_equilibrium
from .solution import Attention, optimal_attention

__all__ = [
    "AllocatingAgent",
    "Attention",
    "AttentionEquilibrium",
    "InattentiveAgent",
    "attention_equilibrium",
    "optimal_attention",
]
