"""What `hogwild.train(callback=...)` is called with."""

from collections.abc import Callable, Mapping
from typing import Any

from hogwild.config.values import Values, flatten


class Metrics(dict[str, float]):
    """One row of metrics.jsonl, without its histograms."""

    def __init__(
        self, row: Mapping[str, float], evaluation: dict[str, Any] | None, change: Callable[[Values], None]
    ) -> None:
        super().__init__(row)
        self.evaluation = evaluation  # the scores that came in with this row, as `evaluate` returns them
        self._change = change

    def change(self, **settings: Any) -> None:
        """Train with other settings from now on, as in `change(sim={"max_episode_m": 10})`."""
        self._change(flatten(settings))

    def __reduce__(self) -> Any:
        """A copy is a plain dict, as it must not hold the run."""
        return dict, (dict(self),)


Callback = Callable[[Metrics], object]  # returning False ends the run
