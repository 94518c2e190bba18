"""Which node of a run this process is, according to whatever started it."""

import json
import os
import zlib
from dataclasses import dataclass

from hogwild_envs.errors import InputError

VARIABLE = "HOGWILD_RANK"


@dataclass(frozen=True, kw_only=True)
class NodeRank:
    rank: int
    size: int
    launch_id: str  # the same for all nodes that were started together
    lifeline: int | None = None  # a pipe from the launcher, when all nodes are on its machine

    def as_variables(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(vars(self))}


def find_rank(nodes: int | None) -> NodeRank | None:
    """Ask our own launcher, torchrun and srun in turn. None for a lone process. `nodes` is `--nodes`."""
    variables = os.environ
    if VARIABLE in variables:
        return NodeRank(**json.loads(variables[VARIABLE]))
    if "TORCHELASTIC_RUN_ID" in variables:
        launch = zlib.crc32(os.fsencode(f"{variables['TORCHELASTIC_RUN_ID']} {variables['MASTER_PORT']}"))
        return NodeRank(
            rank=int(variables["RANK"]), size=int(variables["WORLD_SIZE"]), launch_id=f"{launch:08x}"
        )
    tasks = int(variables.get("SLURM_STEP_NUM_TASKS", 1))
    if tasks == 1 or nodes in (None, 1):  # srun may also be starting separate runs
        return None
    if tasks != nodes:
        raise InputError(f"--nodes is {nodes}, and srun started {tasks} tasks. Start one task for each node.")
    start = (variables.get(f"SLURM_{name}", "0") for name in ("JOB_ID", "RESTART_COUNT", "STEP_ID"))
    return NodeRank(rank=int(variables["SLURM_PROCID"]), size=tasks, launch_id="-".join(start))


def needs_launching(nodes: int | None) -> bool:
    """Whether several nodes are asked for, and no launcher has started this process as one of them."""
    return (nodes or 1) > 1 and find_rank(nodes) is None
