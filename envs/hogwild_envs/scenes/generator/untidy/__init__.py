"""Seeded buildings as untidy as real maps and scans: cluttered homes, offices, halls and mazes."""

import math
from random import Random

import shapely

from hogwild_envs.scenes.generator.house import build_house
from hogwild_envs.scenes.generator.untidy.clutter import Clutter, wall_slits
from hogwild_envs.scenes.generator.untidy.draft import Draft, main_rings, polygons_of
from hogwild_envs.scenes.generator.untidy.halls import draft_halls
from hogwild_envs.scenes.generator.untidy.homes import draft_home
from hogwild_envs.scenes.generator.untidy.mazes import draft_maze
from hogwild_envs.scenes.generator.untidy.mix import Mix, draw_mix
from hogwild_envs.scenes.generator.untidy.offices import draft_offices
from hogwild_envs.scenes.generator.untidy.placing import choose_pieces
from hogwild_envs.scenes.generator.untidy.ragged import roughen
from hogwild_envs.scenes.generator.untidy.sites import Sites
from hogwild_envs.scenes.generator.untidy.warps import bend, slant, turn
from hogwild_envs.scenes.scene import Scene

_LARGE_BUILDINGS = {"offices": draft_offices, "halls": draft_halls, "maze": draft_maze}
_WARPS = {"slant": slant, "bend": bend}
_TURNED_CHANCE = 0.7
_MOST_VERTICES_PER_M2 = 25.0  # of one kind of clutter; for stray cells, two to the square metre


def build_untidy_house(random: Random, name: str, room_count: int, mix: Mix | None = None) -> Scene:
    """`room_count` applies if the house is a home. Without a `mix`, the house draws its own."""
    mix = mix or draw_mix(random)
    if mix.building == "home":
        draft = draft_home(
            random,
            build_house(random, name, room_count),
            legs_chance=min(mix.legs / 200, 1.0),
            blob_chance=random.uniform(0.4, 1.0) if mix.is_scan else 0.0,
            keeps_objects=mix.warp == "none",
        )
    else:
        draft = _LARGE_BUILDINGS[mix.building](random)
    if mix.warp in _WARPS:
        _WARPS[mix.warp](random, draft)
    if random.random() < _TURNED_CHANCE:
        turn(draft, random.uniform(-math.pi, math.pi))
    sites = Sites(random, draft)  # before the walls are ragged, so that things line up with them
    if mix.ragged:
        roughen(random, draft, mix.ragged, is_scan=mix.is_scan)
    _propose_clutter(random, draft, sites, mix)
    _carve_floor(random, draft, sites, mix)
    return draft.scene(name)


def _propose_clutter(random: Random, draft: Draft, sites: Sites, mix: Mix) -> None:
    """Large things go first, since small ones fit between them."""
    clutter = Clutter(random, sites, mix.passage_m, blob_chance=0.85 if mix.is_scan else 0.25)
    on_legs = sum(piece.mesh_vertices for piece in draft.placed if len(piece.solids) > 1)
    for kind, vertices in (
        (clutter.barrier, mix.barriers),
        (clutter.legs, mix.legs - on_legs),
        (clutter.furniture, mix.furniture),
        (clutter.specks, mix.specks),
    ):
        draft.proposed += clutter.propose(kind, min(vertices, _MOST_VERTICES_PER_M2 * sites.floor.area))


def _carve_floor(random: Random, draft: Draft, sites: Sites, mix: Mix) -> None:
    """Pieces become holes in the floor, with walls around them, as they are in an imported map."""
    floor = draft.floor()
    shapely.prepare(floor)
    solids = [
        solid for piece in draft.placed + choose_pieces(draft, floor, mix.passage_m) for solid in piece.solids
    ]
    if slits := wall_slits(random, sites, mix.slit_tries):
        floor = floor.union(shapely.union_all(polygons_of(slits)))
    if solids:
        floor = floor.difference(shapely.union_all(polygons_of(solids)))
    draft.rings = main_rings(floor)
