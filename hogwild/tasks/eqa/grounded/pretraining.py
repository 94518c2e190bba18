"""Trains the segmenter on views along the training walks. Only here are the simulator's labels read."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely
import torch
from torch import Tensor, nn
from torch.nn import functional

from hogwild.algorithms.common.fitting import fit_with_soap, fixed_seed_and_one_thread, track
from hogwild.tasks.eqa.dataset import EqaDataset
from hogwild.tasks.eqa.grounded.segmenter import CELL, CLASSES, Lens, Segmenter
from hogwild.tasks.eqa.grounded.words import Names, Words, WordStore
from hogwild_envs.categories import FIRST_OBJECT, OTHER
from hogwild_envs.scenes.scene import NO_INDEX, Scene
from hogwild_envs.sim.camera import Stage, build_stage
from hogwild_envs.tasks.eqa.demonstrations import Demonstration
from hogwild_envs.tasks.eqa.questions import Vocabulary

UNLABELLED = -100  # which cross-entropy ignores
BATCH = 32
HOUSES_AT_ONCE, VIEWS_PER_HOUSE = 128, 16
END_POSES = 16  # half of the views are from so near the end of a walk
HEADING_SPREAD_RAD = 0.6
LABELLED_CELLS = 48  # of each view
STRUCTURE_WEIGHT = 0.1  # in choosing them, or walls and floors would be all that it learns


class _House(NamedTuple):
    stage: Stage
    categories: np.ndarray  # by instance
    colours: np.ndarray
    sizes: np.ndarray  # a cell takes the label of its smallest thing, so that cups are not lost
    rooms: list[tuple[int, shapely.Polygon]]
    poses: tuple[np.ndarray, np.ndarray]  # along its walks, and near their ends


class LabelledViews:
    """An endless supply of frames with their labels."""

    def __init__(self, dataset: EqaDataset, lens: Lens) -> None:
        walks = dataset.by_house()
        scenes = [dataset.houses.named(demos[0].scene) for demos in track(walks, "Loading houses")]
        self.names, self._lens, self._camera = Names.of(scenes), lens, dataset.camera
        self._houses = [self._house(scene, demos) for scene, demos in zip(scenes, walks, strict=True)]
        self._rays = lens.rays(CELL).reshape(-1, 3)
        self._random = np.random.default_rng(0)
        counts = np.zeros((CLASSES[0], CLASSES[2]), np.float32)
        for scene in scenes:
            for item in scene.objects:
                if item.room != NO_INDEX and (kind := scene.rooms[item.room].kind) in self.names.rooms:
                    counts[self._category(item.category), self.names.rooms.index(kind)] += 1
        self.habitats = (counts / counts.max(1, keepdims=True).clip(1)) ** 0.5  # where each is usually found

    def batches(self) -> Iterator[tuple[Tensor, ...]]:
        """Colour, depth, some cells of each frame, and the three labels of those."""
        while True:
            chosen = self._random.integers(len(self._houses), size=HOUSES_AT_ONCE)
            views = zip(*(self._views(self._houses[index]) for index in chosen), strict=True)
            columns = [torch.from_numpy(np.concatenate(column)) for column in views]
            for rows in self._random.permutation(len(columns[0])).reshape(-1, BATCH):
                yield tuple(column[rows] for column in columns)

    def _category(self, name: str) -> int:
        return self.names.categories.index(name) if name in self.names.categories else OTHER

    def _house(self, scene: Scene, demos: Sequence[Demonstration]) -> _House:
        names, objects = self.names, scene.objects
        colours = [
            names.colours.index(o.colour_name) if o.colour_name in names.colours else UNLABELLED
            for o in objects
        ]
        return _House(
            build_stage(scene),
            np.array([*range(FIRST_OBJECT), *(self._category(item.category) for item in objects)]),
            np.array([UNLABELLED] * FIRST_OBJECT + colours),
            np.array(
                [np.inf] * FIRST_OBJECT + [item.size_m[0] * item.size_m[1] for item in objects], np.float32
            ),
            [
                (names.rooms.index(room.kind), shapely.Polygon(room.outline))
                for room in scene.rooms
                if room.kind in names.rooms
            ],
            (
                np.concatenate([demo.poses for demo in demos]),
                np.concatenate([demo.poses[-END_POSES:] for demo in demos]),
            ),
        )

    def _views(self, house: _House) -> tuple[np.ndarray, ...]:
        random = self._random
        poses = np.concatenate([random.choice(part, VIEWS_PER_HOUSE // 2) for part in house.poses])
        poses[:, 2] += random.normal(0, HEADING_SPREAD_RAD, len(poses))
        seen = self._camera.render(house.stage, poses, "rgb", "depth", "semantic")
        depth_m, instances = self._lens.metres(seen["depth"]), _by_cell(seen["semantic"][..., 1])
        is_object = instances[..., CELL**2 // 2 + CELL // 2] >= FIRST_OBJECT
        draws = random.exponential(size=is_object.shape) * np.where(is_object, STRUCTURE_WEIGHT, 1)
        cells, frames = draws.argsort(1)[:, :LABELLED_CELLS], np.arange(len(poses))[:, None]
        instances, rays = instances[frames, cells], self._rays[cells]
        shown = np.take_along_axis(instances, house.sizes[instances].argmin(-1)[..., None], -1)[..., 0]
        # A little short of the surface, so that a wall belongs to the room on this side of it.
        offsets = 0.95 * _by_cell(depth_m)[frames, cells].min(-1) * (rays[..., 0] + 1j * rays[..., 1])
        x, y, heading_rad = poses.T[..., None]
        places = x + 1j * y + np.exp(1j * heading_rad) * offsets
        rooms = np.full(shown.shape, UNLABELLED)
        for kind, outline in house.rooms:
            rooms[shapely.contains_xy(outline, places.real, places.imag)] = kind
        return seen["rgb"], depth_m, cells, house.categories[shown], house.colours[shown], rooms


def _by_cell(images: np.ndarray) -> np.ndarray:
    """[N, cells, CELL²] from [N, H, W]."""
    count, height, width = images.shape
    cells = images.reshape(count, height // CELL, CELL, width // CELL, CELL).swapaxes(2, 3)
    return cells.reshape(count, -1, CELL**2)


def segmentation_loss(
    model: Segmenter, rgb: Tensor, depth_m: Tensor, cells: Tensor, *labels: Tensor
) -> Tensor:
    features = model(rgb, depth_m)
    chosen = features.gather(1, cells[..., None].expand(-1, -1, features.shape[2])).flatten(0, 1)
    category, colour, room = (
        functional.cross_entropy(head(chosen), wanted.flatten(), reduction="sum")
        for head, wanted in zip(model.heads, labels, strict=True)
    )
    return (category + 0.5 * colour + 0.5 * room) / len(chosen)


class Recogniser(nn.Module):
    """The segmenter, with the names of its classes and how usual each kind of room is for each category."""

    def __init__(self, lens: Lens) -> None:
        super().__init__()
        self.segmenter, self.words = Segmenter(lens), WordStore()
        self.habitats = nn.Parameter(torch.zeros(CLASSES[0], CLASSES[2]), requires_grad=False)


def pretrain_recogniser(dataset: EqaDataset, lens: Lens, steps: int) -> Recogniser:
    views = LabelledViews(dataset, lens)
    with fixed_seed_and_one_thread():
        model, batches, recogniser = Segmenter(lens, norm=True), views.batches(), Recogniser(lens)

        def loss() -> Tensor:
            return segmentation_loss(model, *next(batches))

        fit_with_soap(model, loss, "Pretraining the segmenter", steps=steps, lr=1e-2)
        recogniser.segmenter = model.frozen()
    recogniser.words.write(Words(Vocabulary((), ()), views.names))
    recogniser.habitats.copy_(torch.from_numpy(views.habitats))
    return recogniser
