"""The store under real worker processes, with an algorithm whose result is known exactly."""

from types import SimpleNamespace

import pytest
from torch import nn

from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Group
from hogwild.engine.store import Store
from hogwild.engine.team import ProcessTeam
from hogwild.engine.worker import WorkerPlan
from hogwild.processes.supervisor import Supervisor

pytestmark = pytest.mark.slow


def counting_algorithm():
    class Counting:
        """Each worker's gradients are 1, 2, 3, 4, on a weight of its own, and then zero."""

        def build_model(self):
            model = nn.Linear(3, 1, bias=False)
            nn.init.zeros_(model.weight)
            return model

        def groups(self):
            return {"all": Group(optimizer=Optimizer(kind="sgd", lr=1.0))}

        def build_worker(self, model, context):
            self.model, self.context, self.gradients = model, context, [1, 2, 3, 4]
            return self, self

        def collect(self):
            return SimpleNamespace(env_steps=1 if self.gradients else 0)

        def learn(self, experience):
            if self.gradients:
                self.model.zero_grad()
                weight = self.model.weight[0, self.context.index]
                self.context.telemetry.mean(f"before {self.gradients[0]}", weight.item())
                (weight * self.gradients.pop(0)).backward()
                yield "all"

        def close(self):
            pass

    return Counting()


@pytest.mark.timeout(120)
def test_gradients_1_2_3_4_arrive_from_each_of_three_processes():
    algorithm = counting_algorithm()
    model = algorithm.build_model()
    store = Store(model, algorithm.groups(), workers=3)
    seen = {}

    def on_report(sender, report):
        seen.setdefault(sender, []).extend(
            total for name, (total, _) in report.means.items() if "before" in name
        )

    with Supervisor(3, hang_seconds=60) as supervisor:
        plan = WorkerPlan(algorithm=algorithm, workers=3, seed=0, steps=12)
        team = ProcessTeam(plan, store, supervisor, max_active=1, on_report=on_report)
        while store.counts()["updates"] < 12:
            supervisor.poll(team.tick())
        team.stop()
    assert model.weight.tolist() == [[-10, -10, -10]]
    assert seen == {f"worker {index}": [0, -1, -3, -6] for index in range(3)}
    assert store.counts()["staleness"] == 0  # the gate let only one compute at a time
