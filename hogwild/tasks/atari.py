"""Atari games through ale-py, with the standard preprocessing (Mnih et al., 2015)."""

import re

_ID = re.compile(r"ALE/.+|\w+(NoFrameskip|Deterministic)(-v[04])?")


def is_atari(task_id: str) -> bool:
    """Whether this names a game, like ALE/Pong-v5 or PongNoFrameskip-v4. It needs no ale-py."""
    return bool(_ID.fullmatch(task_id.removeprefix("ale_py:")))
