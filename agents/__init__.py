"""What is believed and chosen: beliefs, policies, advice and stopping."""

from .advice.advice import Advice
from .forward_looking import ForwardLookingAgent
from .learners.learner import Learner
from .learners.routine import LearnerGroup
from .planning import optimal_plan
from .policies import BudgetAgent, MyopicAgent
from .samplers.sampler import DDMSampler
from .saving import SavingAgent

__all__ = [
    "Advice",
    "BudgetAgent",
    "DDMSampler",
    "ForwardLookingAgent",
    "Learner",
    "LearnerGroup",
    "MyopicAgent",
    "SavingAgent",
    "optimal_plan",
]
