"""What to attend to, when the state has several variables."""

from .equilibrium import AttentionEquilibrium, attention_equilibrium
from .solution import Attention, optimal_attention

__all__ = ["Attention", "AttentionEquilibrium", "attention_equilibrium", "optimal_attention"]
