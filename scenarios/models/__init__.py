"""The agents and models that the scenarios put together."""
