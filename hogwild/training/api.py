"""`hogwild.train`."""

from contextlib import ExitStack
from typing import Any

from hogwild.config.modes import as_eval_config
from hogwild.config.schema import TrainConfig
from hogwild.config.toml import Settings, config_from
from hogwild.config.typed import updated
from hogwild.engine.forkserver import start_server
from hogwild.engine.signals import StopSignals
from hogwild.evaluation import evaluate
from hogwild.runs.claim import claimed
from hogwild.runs.console import logging_to_file, logging_to_terminal
from hogwild.runs.folder import RunFolder
from hogwild.training.preparation import absolute, prepare
from hogwild.training.run import Run


def train(config: TrainConfig | Settings | None = None, **settings: Any) -> dict[str, Any]:
    """Train, or resume the run in `run_dir`, and return its summary.

    Keyword arguments are fields of `TrainConfig`, and override `config`. Raises `InputError` for a bad
    setting or file, and after saving, `RunError` for a failure or `Interrupted` for a signal.
    """
    config = absolute(updated(config_from(config, TrainConfig()), settings))
    if config.mode == "eval":
        return evaluate(as_eval_config(config))
    with ExitStack() as stack:
        signals = stack.enter_context(StopSignals())
        stack.enter_context(logging_to_terminal())
        if config.num_processes != 0:
            start_server()
        # A folder is claimed before it is read, and created only once the input is known to be good.
        folder = RunFolder(config.run_dir) if config.run_dir else None
        if existed := folder is not None and folder.path.is_dir():
            assert folder
            stack.enter_context(claimed(folder))
        setup = prepare(config, folder if existed else None)
        if folder is None:
            folder = RunFolder.new(config.task)
            stack.enter_context(claimed(folder))
        elif not existed:
            created = folder.create()
            stack.enter_context(claimed(folder))
            if not created:  # another run has come and gone in the meantime
                setup = prepare(config, folder)
        run = Run(setup, folder)
        folder.begin(setup.config)
        try:
            stack.enter_context(logging_to_file(folder.log))
        except OSError as error:
            raise folder.unusable(error) from None
        return run.train(signals)
