"""What is believed and chosen: beliefs, policies, advice and stopping."""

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
from .learners.following import follow
from .learners.group import LearnerGroup
from .learners.learner import Learner
from .planning import optimal_plan
from .policies import BudgetAgent, MyopicAgent
from .samplers.sampler import DDMSampler
from .saving import SavingAgent
from .vector import Source, VectorGroup, VectorLearner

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
