"""The reconstruction reward's network, and its file.

A *concept* is a cluster of views. From the views that an agent has had, the network predicts the concepts
that it would see from other poses. The file holds tensors and plain data only, so opening one runs nothing.
"""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from hogwild.tensor_files import DamagedFile, read_tensors, tensor_bytes
from hogwild_envs.errors import InputError, check_version
from hogwild_envs.files import OutputKind
from hogwild_envs.tasks.core.true_views import VIEW_RAYS

WIDTH = 32
TOP_CONCEPTS = 2
RELATION_SIZE = 8
ATTENTION_REACH_M = 1.0  # before training, a view counts e times less for each such distance
MAX_ATTENTION = 8.0
FORMAT = "hogwild concept predictor"
FORMAT_VERSION = 1
CURE = "Make one with `hogwild concepts --out FILE`, and pass --reconstruction.predictor FILE."


class ConceptPredictor(nn.Module):
    """Each query pose attends to the past views.

    The attention's sums are kept apart from its normalisation, as `evidence` that simply adds up. So a
    new view costs the same however long the episode is.
    """

    centres: Tensor  # [concepts, VIEW_RAYS], in square roots of metres
    temperature: Tensor

    def __init__(self, concepts: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(concepts, VIEW_RAYS))
        self.register_buffer("temperature", torch.ones(()))
        self.view, self.relation = nn.Linear(concepts, WIDTH), nn.Linear(RELATION_SIZE, WIDTH, bias=False)
        self.value, self.attention = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 1)
        self.decoder = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, concepts))

    def similarities(self, depths_m: Tensor) -> Tensor:
        """[..., VIEW_RAYS] to [..., concepts], which sum to 1."""
        return (self._nearness(depths_m) / self.temperature).softmax(-1)

    def top_concepts(self, depths_m: Tensor) -> Tensor:
        """[..., VIEW_RAYS] to the [..., TOP_CONCEPTS] nearest."""
        return self._nearness(depths_m).topk(TOP_CONCEPTS).indices

    def _nearness(self, depths_m: Tensor) -> Tensor:
        """Minus the squared distance to each centre, but for a term that they all share."""
        return 2 * depths_m.sqrt() @ self.centres.T - self.centres.square().sum(1)

    def evidence(self, similarities: Tensor, poses: Tensor, queries: Tensor) -> Tensor:
        """[B, Q, WIDTH + 1] from [B, N, concepts] views at [B, N, 3] poses, for [B, Q, 3] query poses."""
        relation, distance_m = _relation(poses, queries)
        hidden = (self.relation(relation) + self.view(similarities).unsqueeze(2)).relu_()
        attention = self.attention(hidden).clamp(max=MAX_ATTENTION) - distance_m / ATTENTION_REACH_M
        weight = attention.clamp(min=-30).exp()  # any smaller would be slow, as a denormal number
        return torch.cat([(weight * self.value(hidden).relu_()).sum(1), weight.sum(1)], -1)

    def forward(self, evidence: Tensor) -> Tensor:
        """[..., concepts] log-probabilities. The 1 stands for the prior, which wins where no view is near."""
        return self.decoder(evidence[..., :-1] / (1 + evidence[..., -1:])).log_softmax(-1)


def divergence(log_prob: Tensor, top_concepts: Tensor) -> Tensor:
    """KL(q ‖ p) for each query, where q is uniform on its [..., TOP_CONCEPTS] true concepts."""
    return -log_prob.gather(-1, top_concepts).mean(-1) - math.log(top_concepts.shape[-1])


def _relation(poses: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    """[B, N, Q, RELATION_SIZE]: where each view was, as seen from each query; and how far, [B, N, Q, 1]."""
    x, y, heading = poses.permute(2, 0, 1).contiguous().unsqueeze(3)
    query_x, query_y, query_heading = queries.permute(2, 0, 1).contiguous().unsqueeze(2)
    dx, dy, cos, sin = x - query_x, y - query_y, query_heading.cos(), query_heading.sin()
    distance_m = (dx * dx + dy * dy).sqrt()
    near = 2 / (2 + distance_m)
    ahead, left = (dx * cos + dy * sin) * near, (dy * cos - dx * sin) * near
    view_cos, view_sin = heading.cos(), heading.sin()
    along, across = view_cos * cos + view_sin * sin, view_sin * cos - view_cos * sin
    parts = [
        ahead,
        left,
        along,
        across,
        near,
        along * along,
        ahead * along + left * across,
        ahead * across - left * along,
    ]
    return torch.stack(parts, -1), distance_m.unsqueeze(-1)


def write_predictor(path: Path, predictor: ConceptPredictor, origin: dict[str, Any]) -> None:
    """`origin` is plain data that says how it was made."""
    stored = {"model": predictor.state_dict(), "origin": origin}
    PREDICTOR.write(path, tensor_bytes({"format": FORMAT, "format_version": FORMAT_VERSION, **stored}))


def read_predictor(path: Path) -> ConceptPredictor:
    content = _load(path)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path} is not a concept predictor. {CURE}")
    check_version(path, content.get("format_version"), FORMAT_VERSION)
    try:
        predictor = ConceptPredictor(max(TOP_CONCEPTS, len(content["model"]["centres"])))
        predictor.load_state_dict(content["model"])
    except (KeyError, TypeError, RuntimeError):
        raise InputError(f"{path} lacks some of a predictor's weights. {CURE}") from None
    if not all(tensor.isfinite().all() for tensor in predictor.state_dict().values()):
        raise InputError(f"{path} holds NaN or infinite weights. {CURE}")
    return predictor.requires_grad_(False)


def _is_predictor(path: Path) -> bool:
    """Of any version."""
    try:
        content = _load(path)
    except InputError:
        return False
    return isinstance(content, dict) and content.get("format") == FORMAT


PREDICTOR = OutputKind("a concept predictor", _is_predictor)


def _load(path: Path) -> Any:
    try:
        return read_tensors(path)
    except OSError as error:
        raise InputError(f"Cannot read the predictor {path}: {error.strerror}. {CURE}") from None
    except DamagedFile as error:
        raise InputError(f"{path} {error}. {CURE}") from None
