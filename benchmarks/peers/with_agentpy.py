"""An AgentPy model."""

import agentpy

from .readers import Reader, World


class AgentPyReader(agentpy.Agent, Reader):
    def setup(self):
        self.join(self.model.world)


class Model(agentpy.Model):
    def setup(self):
        self.world = World(self.random)
        self.agents = agentpy.AgentList(self, self.p.n, AgentPyReader)

    def step(self):
        self.agents.wake(self.t - 1)
        self.world.census(self.t - 1, list(self.agents.mean))


def simulate(n, steps):
    model = Model({"n": n, "steps": steps, "seed": 1})
    model.run(display=False)
    return model.world.summary()
