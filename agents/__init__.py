"""What is believed and chosen: beliefs, policies, advice and stopping."""

from .learner import Learner
from .learning import LearnerGroup
from .policies import BudgetAgent, MyopicAgent

__all__ = ["BudgetAgent", "Learner", "LearnerGroup", "MyopicAgent"]

_LATER = {
    "ForwardLookingAgent": "forward_looking",
    "optimal_plan": "planning",
    "SavingAgent": "saving",
    "Advice": "advice",
    "DDMSampler": "sampler",
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _LATER:
        raise AttributeError(name)
    return getattr(import_module(f".{_LATER[name]}", __name__), name)
