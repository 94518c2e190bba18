"""How a run can end badly. Bad input is `hogwild_envs.errors.InputError`."""

import signal
from typing import Any

FAILURE, BAD_INPUT, LOST_NODE = 1, 2, 75  # exit statuses; the last is EX_TEMPFAIL


class RunError(RuntimeError):
    """The run could not go on. The message has the cause, with a child's traceback if there is one."""

    def __init__(self, *message: object, scores: dict[str, Any] | None = None) -> None:
        super().__init__(*message)
        self.scores = scores  # any that had been computed, and may not have been saved


class NodeLost(RunError):
    """Another node of the run has died or fallen silent. Starting them all again resumes the run."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run; whatever could be saved has been."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(f"stopped by {signal.Signals(signal_number).name}")
        self.signal_number = signal_number

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Interrupted, (self.signal_number,)
