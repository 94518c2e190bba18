"""What EfficientZero logs. Losses cover every update, and costlier figures one update in each report."""

from typing import NamedTuple

import numpy as np
import scipy
from torch import nn

from hogwild.algorithms.common.replay.buffer import ReplayBatch
from hogwild.algorithms.common.replay.sum_tree import leaves_of
from hogwild.algorithms.efficientzero.loss import UnrollLosses, UnrollTargets
from hogwild.algorithms.efficientzero.model import Searcher
from hogwild.algorithms.efficientzero.passes import Unrolled, UnrollInputs
from hogwild.algorithms.efficientzero.search import SearchResult
from hogwild.engine.protocols import WorkerContext

FIT_GROUPS = 8  # of equally many value targets, from the lowest to the highest
MOST_PRIORITIES = 100_000  # in a histogram


class UpdateRecord(NamedTuple):
    sample: ReplayBatch
    inputs: UnrollInputs
    targets: UnrollTargets
    unrolled: Unrolled
    losses: UnrollLosses
    priorities: np.ndarray


class Diagnostics:
    def __init__(
        self, context: WorkerContext, networks: nn.Module, searcher: Searcher, weight_decay: float
    ) -> None:
        self._telemetry, self._replay = context.telemetry, context.replay
        self._networks, self._searcher, self._weight_decay = networks, searcher, weight_decay
        self._regularisation, self._details_due = 0.0, True
        self._telemetry.before_report(lambda: setattr(self, "_details_due", True))

    def acted(self, plan: SearchResult, estimates: np.ndarray, temperature: float) -> None:
        """`estimates` are the values before the search."""
        mean = self._telemetry.mean
        mean("selfplay/temperature", temperature)
        mean("selfplay/visit_entropy", _entropy(plan.visits / self._searcher.planner.simulations))
        mean("selfplay/policy_entropy", _entropy(plan.policy))
        mean("selfplay/priority", float(np.abs(plan.values - estimates).mean()))

    def updated(self, update: UpdateRecord) -> None:
        """It may overwrite the searcher's results, and so must follow the backward pass."""
        if self._details_due:
            self._details_due = False
            self._record_weights()
            self._record_predictions(update)
            if self._telemetry.debug_histograms:
                self._record_histograms(update)
        weights = update.sample.weights
        means = {name: float(loss.sum()) / len(weights) for name, loss in update.losses._asdict().items()}
        weighted = float(update.losses.total @ weights) / len(weights)
        means |= {"unweighted": means["total"], "weighted": weighted, "regularisation": self._regularisation}
        for name, value in (means | {"total": weighted + self._regularisation}).items():
            self._telemetry.mean(f"loss/{name}", value)

    def _record_weights(self) -> None:
        squares = 0.0
        for name, network in self._networks.named_children():
            weights = np.concatenate([part.detach().cpu().numpy().ravel() for part in network.parameters()])
            self._telemetry.mean(f"weight_magnitude/{name}", float(np.abs(weights).mean()))
            squares += float(weights @ weights)
        self._regularisation = self._weight_decay / 2 * squares

    def _record_predictions(self, update: UpdateRecord) -> None:
        targets, known, support = update.targets, update.targets.known, self._searcher.support
        values = support.values(update.unrolled.predictions).reshape(known.shape)
        prefixes = support.values(update.unrolled.prefixes).reshape(known[:-1].shape)
        for name, found in {
            "value/predicted": values[known],
            "value/target": targets.values[known],
            "value_prefix/predicted": prefixes[known[:-1]],
            "value_prefix/target": targets.prefixes[known[:-1]],
            "priority": update.priorities,
        }.items():
            self._mean(f"{name}_mean", found)
            self._telemetry.mean(f"{name}_std", float(found.std()))
            if self._telemetry.debug_histograms:
                self._telemetry.histogram(name, found)
        self._mean("value/out_of_range", np.abs(targets.values[known]) > support.largest_value)
        self._mean("value/td_steps", targets.horizons)
        for step, compared in enumerate(update.inputs.compared):
            self._mean(
                f"unroll/prefix_error_{step + 1}", np.abs(prefixes - targets.prefixes)[step, known[step]]
            )
            self._mean(f"unroll/consistency_{step + 1}", update.losses.consistency[step, compared])
        wanted, given = targets.values[known], values[known]
        for group, members in enumerate(np.array_split(wanted.argsort(), FIT_GROUPS)):
            if len(wanted) >= FIT_GROUPS:
                self._mean(f"value_fit/target_{group}", wanted[members])
                self._mean(f"value_fit/predicted_{group}", given[members])
                self._telemetry.mean(f"value_fit/deviation_{group}", float((given - wanted)[members].std()))

    def _record_histograms(self, update: UpdateRecord) -> None:
        histogram, policies = self._telemetry.histogram, update.targets.policies
        acted = policies.any(2)
        histogram("policy/target", policies[acted])
        logits = self._searcher.read(update.unrolled.predictions)[1]
        histogram("policy/predicted", scipy.special.softmax(logits, 1)[acted.ravel()])
        histogram("latent", self._searcher.passes.encode(update.inputs.observation))
        histogram("replay/batch_weights", update.sample.weights)
        histogram("replay/batch_indices", update.sample.indices)
        if exponent := self._replay.layout.priority_exponent:
            leaves = leaves_of(self._replay.arrays["tree"])
            leaves = leaves[:: 1 + len(leaves) // MOST_PRIORITIES]
            histogram("replay/priorities", leaves[leaves > 0] ** (1 / exponent))

    def _mean(self, name: str, values: np.ndarray) -> None:
        if len(values):
            self._telemetry.mean(name, float(values.mean()))


def _entropy(shares: np.ndarray) -> float:
    return float(scipy.special.entr(shares).sum()) / len(shares)
