"""`--algo module:function`. Only `build` imports it, so a checkpoint can be scored without it."""

import inspect
from typing import Any

from hogwild.algorithms.common.context import BuildContext, ModelMaker
from hogwild.algorithms.custom.algorithm import OwnAlgorithm
from hogwild.imports import import_user_module
from hogwild.specs import Offer
from hogwild_envs.errors import InputError


def build(context: BuildContext, make_model: ModelMaker) -> OwnAlgorithm:
    module, _, name = context.algo.partition(":")
    function: Any = getattr(import_user_module(module, f"--algo {context.algo}"), name, None)
    if not inspect.isgeneratorfunction(function):
        raise InputError(
            f"--algo {context.algo}: {module} has no generator function called {name!r}. Write "
            f"`def {name}(model, worker)`, and after each backward pass, yield the steps that it took."
        )
    return OwnAlgorithm(
        function=function,
        optimizer=context.optimizer,
        spaces=context.spaces,
        make_model=make_model,
        envs=context.training_envs() if Offer.ENVIRONMENT in context.offers else None,
        envs_per_worker=context.envs_per_worker,
    )
