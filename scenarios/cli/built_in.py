"""The scenarios that come with beliefsim. Each is imported only when it is asked for."""

from importlib import import_module

from ..framework.scenario import Scenario

SCENARIOS = {
    "news": "How much attention should readers pay to the news?",
    "choice": "When should a decider stop? Or fit a file of choices.",
    "drug-testing": "How much should a lab spend on a trial?",
    "advice": "How much can a generation learn from the last?",
    "forecasts": "Do forecasters react too little or too much? Or fit a survey.",
}


def scenario_named(name: str) -> Scenario:
    return import_module(f"beliefsim.scenarios.{name.replace('-', '_')}").SCENARIO
