"""Which algorithm fits which task, as a Markdown table. It follows from their specs."""

from hogwild import registry
from hogwild.specs import AlgorithmSpec, Offer, TaskSpec

ACTIONS = {Offer.DISCRETE_ACTIONS: "discrete", Offer.CONTINUOUS_ACTIONS: "continuous"}


def pairs_table() -> str:
    tasks = {name: registry.load(spec) for name, spec in registry.TASKS.items() if name != "none"}
    rows = [["`--algo`", *tasks], ["---"] * (1 + len(tasks))]
    for name in registry.ALGORITHMS:
        rows.append([f"`{name}`", *(_cell(registry.algorithm_spec(name), task) for task in tasks.values())])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(algorithm: AlgorithmSpec, task: TaskSpec) -> str:
    if algorithm.unmet_need(task):
        return "no"
    needed = [word for offer, word in ACTIONS.items() if offer in algorithm.needs]
    return f"with {needed[0]} actions" if needed and task.offers.issuperset(ACTIONS) else "yes"


if __name__ == "__main__":
    print(pairs_table())
