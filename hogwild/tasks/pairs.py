"""Which algorithms can train which tasks."""

from hogwild.config.run import ALGORITHMS, TrainConfig
from hogwild_envs.errors import InputError

GYMNASIUM = "a Gymnasium id"
TASK_KINDS = ("pointnav", "objectnav", "explore", "eqa", GYMNASIUM)

_NO_EXPERT = "it has no expert to imitate"
_OWN_NETWORK = "its navigators read a question, and this algorithm has a network of its own"
_STEPS = "its actions are steps, and this algorithm needs continuous ones"
OBSTACLES: dict[tuple[str, str], str] = {
    ("explore", "imitation"): _NO_EXPERT,
    (GYMNASIUM, "imitation"): _NO_EXPERT,
    ("explore", "efficientzero"): "what a step earns depends on the whole past, which its model does not see",
    **{(task, algo): _STEPS for task in ("objectnav", "explore") for algo in ("sac", "svg")},
    **{("eqa", algo): _OWN_NETWORK for algo in ("dqn", "rainbow", "sac", "svg", "efficientzero")},
}
CONDITIONS: dict[tuple[str, str], str] = {
    **{("pointnav", algo): "by velocity" for algo in ("sac", "svg")},
    **{(GYMNASIUM, algo): "`Box` actions" for algo in ("sac", "svg")},
    **{(GYMNASIUM, algo): "`Discrete` actions" for algo in ("dqn", "rainbow", "efficientzero")},
}


def check_pair(config: TrainConfig) -> None:
    kind, algo = config.task if config.task in TASK_KINDS else GYMNASIUM, config.algo or ""
    if obstacle := OBSTACLES.get((kind, algo)):
        algorithms = [other for other in ALGORITHMS if (kind, other) not in OBSTACLES]
        tasks = [other for other in TASK_KINDS if (other, algo) not in OBSTACLES]
        raise InputError(
            f"--algo {algo} cannot train {config.task}: {obstacle}. "
            f"Choose --algo {_either(algorithms)}; or for {algo}, --task {_either(tasks)}."
        )


def table() -> str:
    """In Markdown, for the manual."""

    def cell(task: str, algo: str) -> str:
        return "no" if (task, algo) in OBSTACLES else CONDITIONS.get((task, algo), "yes")

    rows = [["`--algo`", *TASK_KINDS], ["---"] * (1 + len(TASK_KINDS))]
    rows += [[f"`{algo}`", *(cell(task, algo) for task in TASK_KINDS)] for algo in ALGORITHMS]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _either(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"


if __name__ == "__main__":
    print(table())
