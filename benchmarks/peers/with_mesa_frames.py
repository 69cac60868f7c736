"""A mesa-frames model, on Polars."""

import numpy as np
import polars as pl
from mesa_frames import AgentSetPolars, ModelDF
from polars import col


class Readers(AgentSetPolars):
    def __init__(self, n, model):
        super().__init__(model)
        costs = model.random.lognormal(np.log(0.25), 0.5, n)
        zeros = dict.fromkeys(("mean", "variance", "own_error", "own_spending", "own_loss"), 0.0)
        self += pl.DataFrame({"unique_id": np.arange(n), "cost": costs, **zeros})

    def step(self):
        state, known = self.model.state, 1 / (col("variance") + 1)
        noise = pl.Series(self.model.random.standard_normal(len(self)))
        news = col("precision") * (state - col("mean")) + col("precision").sqrt() * noise
        self.agents = (
            self.agents.with_columns(precision=(1 / col("cost").sqrt() - known).clip(0))
            .with_columns(variance=1 / (known + col("precision")))
            .with_columns(mean=col("mean") + col("variance") * news)
            .with_columns(error=(col("mean") - state) ** 2, spending=col("cost") * col("precision"))
            .with_columns(
                col("own_error") + col("error"),
                col("own_spending") + col("spending"),
                col("own_loss") + col("error") + col("spending"),
            )
        )
        means = col("variance", "precision", "error", "spending", "mean").mean()
        self.model.timeline.append(self.agents.select(means, spread=col("mean").std()).row(0))


class Model(ModelDF):
    def __init__(self, n):
        super().__init__(seed=1)
        self.state, self.timeline = 0.0, []
        self.agents += Readers(n, self)

    def step(self):
        self.state += self.random.standard_normal()
        self.agents.do("step")


def simulate(n, steps):
    model = Model(n)
    for _ in range(steps):
        model.step()
    variance, precision, error, spending = np.mean(model.timeline, axis=0)[:4].tolist()
    return [variance, precision, error, error + spending]
