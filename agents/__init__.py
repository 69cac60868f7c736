"""What is believed and chosen: beliefs, policies, advice and stopping."""

from typing import TYPE_CHECKING

from beliefsim.simulator.libraries import on_first_use

from .learners.following import follow
from .learners.group import LearnerGroup
from .learners.learner import Learner
from .policies import BudgetAgent, MyopicAgent

if TYPE_CHECKING:
    from .advice.advice import Advice
    from .attention import (
        AllocatingAgent,
        Attention,
        AttentionEquilibrium,
        InattentiveAgent,
        attention_equilibrium,
        optimal_attention,
    )
    from .forward_looking import ForwardLookingAgent
    from .planning import optimal_plan
    from .samplers.sampler import DDMSampler
    from .saving import SavingAgent
    from .vector import Source, VectorGroup, VectorLearner
else:
    __getattr__, __dir__ = on_first_use(
        __name__,
        ".planning",
        ".forward_looking",
        ".saving",
        ".advice.advice",
        ".vector",
        ".attention",
        ".samplers.sampler",
        ".ddm",
    )

__all__ = [
    "Advice",
    "AllocatingAgent",
    "Attention",
    "AttentionEquilibrium",
    "BudgetAgent",
    "DDMSampler",
    "ForwardLookingAgent",
    "InattentiveAgent",
    "Learner",
    "LearnerGroup",
    "MyopicAgent",
    "SavingAgent",
    "Source",
    "VectorGroup",
    "VectorLearner",
    "attention_equilibrium",
    "follow",
    "optimal_attention",
    "optimal_plan",
]
