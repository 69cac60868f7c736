"""A Mesa model."""

import mesa

from .readers import Reader, World


class MesaReader(mesa.Agent, Reader):
    def __init__(self, model):
        super().__init__(model)
        self.join(model.world)


class Model(mesa.Model):
    def __init__(self, n):
        super().__init__(rng=1)
        self.world, self.today = World(self.random), 0
        MesaReader.create_agents(self, n)

    def step(self):
        self.agents.do("wake", self.today)
        self.world.census(self.today, self.agents.get("mean"))
        self.today += 1


def simulate(n, steps):
    model = Model(n)
    for _ in range(steps):
        model.step()
    return model.world.summary()
