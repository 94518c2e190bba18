"""The words shown beside a set of scores. Apart from `scores`, so that `hogwild status` needs no torch."""

from collections.abc import Mapping
from typing import Any


def origin_text(scores: Mapping[str, Any]) -> str:
    text = str(scores["scenes"])
    if "episode_file" in scores:
        text += f", with the episodes of {scores['episode_file']}"
    if scores.get("seen_in_training"):
        text += " (seen in training)"
    return text + sliding_text(scores.get("sliding"))


def sliding_text(sliding: bool | None) -> str:
    """To follow the name of the scenes. None is for a task that has no walls."""
    return "" if sliding is None else f", sliding {'on' if sliding else 'off'}"


def remarks(scores: Mapping[str, Any]) -> list[str]:
    """Sentences on the episodes that the means leave out, or count only in part."""
    lines = []
    if invalid := scores.get("invalid_episodes"):
        causes = ", ".join(f"{count:,} with {cause!r}" for cause, count in invalid.items())
        lines.append(f"Invalid episodes, left out of the scores: {causes}.")
    if cut := scores.get("cut_episodes"):
        lines.append(f"Episodes cut at --eval-max-steps, and scored on the steps until then: {cut:,}.")
    return lines
