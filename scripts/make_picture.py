#!/usr/bin/env python3
"""Draw the README's picture: a trained agent's walks in generated test houses."""

import argparse
import io
from pathlib import Path

import numpy as np
from PIL import Image

from hogwild.config.run import EvalConfig
from hogwild.evaluation.api import prepare_evaluation
from hogwild.evaluation.filming import record_trajectories
from hogwild.tasks.navigation.task import NavigationEpisodes
from hogwild.video import top_down
from hogwild.video.trajectory import SUCCESS, Trajectory
from hogwild_envs.errors import InputError
from hogwild_envs.files import write_atomically
from hogwild_envs.scenes.drawing import PAPER, Canvas

DEFAULT_OUT = Path(__file__).resolve().parents[1] / "docs" / "images" / "episode.png"
CANDIDATES = 200
RANKS = {"Upper quartile": 0.75, "Median": 0.5, "Lower quartile": 0.25}
LEAST_ROOMS, LEAST_OBJECTS_PER_ROOM, LEAST_DISTANCE_M = 5, 5, 10.0
PIXELS, GAP, FOOTER = 560, 16, 116
MAX_BYTES = 150_000
MUTED = (98, 107, 124)


def main(run: Path, out: Path) -> None:
    """Picture the episodes at the upper quartile, the median and the lower quartile of the agent's SPL.

    They are ranked among the first episodes of the test houses that have five rooms or more, five objects
    or more to a room, and 10 m or more to walk. A failure is pictured as one.
    """
    evaluation = prepare_evaluation(EvalConfig(checkpoint=run, episodes=CANDIDATES, num_processes=0))
    episodes = evaluation.player.episodes
    if not isinstance(episodes, NavigationEpisodes):
        raise InputError(f"{run} is not a PointNav run, so it has no houses to picture. Give one that is.")
    rows = evaluation.play()
    ranked = sorted(
        (index for index in range(len(rows)) if is_worth_showing(episodes, index)),
        key=lambda index: (rows[index]["spl"], rows[index]["soft_spl"]),
    )
    chosen = [ranked[round(share * (len(ranked) - 1))] for share in RANKS.values()]
    walks = record_trajectories(evaluation.player, evaluation.weights, chosen)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, small_png(side_by_side(walks, len(ranked))))
    print(f"Wrote {out}, with the weights of {evaluation.subject}")


def is_worth_showing(episodes: NavigationEpisodes, index: int) -> bool:
    episode = episodes.episodes[index]
    scene_index = episodes.library.index(episode.scene)
    if scene_index is None or (episode.geodesic_m or 0) < LEAST_DISTANCE_M:
        return False
    scene = episodes.library.load(scene_index)
    return LEAST_ROOMS <= len(scene.rooms) <= len(scene.objects) / LEAST_OBJECTS_PER_ROOM


def side_by_side(walks: list[Trajectory], candidates: int) -> Image.Image:
    width, height = len(walks) * (PIXELS + GAP) - GAP, PIXELS + FOOTER
    picture = Image.new("RGB", (width, height), PAPER)
    sheet = Canvas(picture, (width / 2, -height / 2), 1)  # in pixels, with y negative below the top
    for column, (rank, walk) in enumerate(zip(RANKS, walks, strict=True)):
        left, row = column * (PIXELS + GAP), walk.row
        picture.paste(top_down.draw_trajectory(walk, PIXELS), (left, 0))
        ending = f"SPL {row['spl']:.2f}" if walk.outcome == SUCCESS else walk.outcome
        heading = f"{rank} of {candidates} long episodes: {ending}"
        detail = f"{walk.scene.name}: {row['path_m']:.1f} m walked, {row['geodesic_m']:.1f} m needed"
        sheet.text((left + PIXELS / 2, -PIXELS - 16), heading, top_down.INK, 22)
        sheet.text((left + PIXELS / 2, -PIXELS - 44), detail, MUTED, 18)
    draw_legend(sheet, np.array([width / 2 - 400, 22 - height]))
    return picture


def draw_legend(sheet: Canvas, start: np.ndarray) -> None:
    def at(x: float) -> np.ndarray:
        return start + np.array([x, 0])

    top_down.draw_start_marker(sheet, at(0), 1.4)
    top_down.draw_goal_marker(sheet, at(110), 1.2)
    sheet.line([at(210), at(246)], top_down.PATH, 3.2)
    sheet.segments([[*at(x), *at(x + 8)] for x in (440, 455, 470)], top_down.SHORTEST, 2.6)
    sheet.disc(at(650), 3.5, top_down.COLLISION)
    for x, words in {
        16: "start",
        128: "goal",
        256: "the agent's path",
        488: "shortest path",
        662: "collision",
    }.items():
        sheet.text(at(x), words, MUTED, 18, "lm")


def small_png(picture: Image.Image) -> bytes:
    for colours in (256, 128, 64, 32):
        content = io.BytesIO()
        picture.quantize(colours, dither=Image.Dither.NONE).save(content, "PNG", optimize=True)
        if content.tell() < MAX_BYTES:
            break
    return content.getvalue()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=main.__doc__)
    parser.add_argument("run", type=Path, help="a PointNav run folder, or a checkpoint")
    parser.add_argument("--out", type=Path, default=DEFAULT_OUT, help="the PNG file to write")
    try:
        main(**vars(parser.parse_args()))
    except InputError as error:
        raise SystemExit(f"error: {error}") from None
