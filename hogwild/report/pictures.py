"""Which episodes a report pictures, and their captions."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from hogwild.tasks.task import Row
from hogwild.watching.maps import draw_walk
from hogwild.watching.replay import SUCCESS, Walk, outcome

PIXELS = 560
EACH = 3


@dataclass(frozen=True)
class Picture:
    role: str  # why the episode was chosen
    outcome: str
    row: Row
    address: str  # a data URI


def choose_episodes(rows: Sequence[Row], forward_m: float) -> list[tuple[str, int]]:
    """Best: the top SPL among the longer half of the successes. Typical: nearest the median SPL.

    Failed: each kind in turn, from the middle of its episodes by distance.
    """
    played = [index for index, row in enumerate(rows) if "invalid" not in row]
    by_outcome = defaultdict(list)
    for index in sorted(played, key=lambda index: rows[index]["geodesic_m"]):
        by_outcome[outcome(rows[index], forward_m)].append(index)
    successes = by_outcome.pop(SUCCESS, [])
    best = sorted(successes[len(successes) // 2 :], key=lambda index: -rows[index]["spl"])[:EACH]
    ranked = sorted(played, key=lambda index: (rows[index]["spl"], rows[index]["soft_spl"]))
    typical = [index for index in _from_the_middle(ranked) if index not in best][:EACH]
    in_turn = zip_longest(*map(_from_the_middle, by_outcome.values()))
    failed = [index for turn in in_turn for index in turn if index is not None and index not in typical]
    chosen = {"best": best, "typical": typical, "failed": failed[:EACH]}
    return [(role, index) for role, indices in chosen.items() for index in indices]


def picture_of(walk: Walk, role: str) -> Picture:
    content = io.BytesIO()
    draw_walk(walk, PIXELS).save(content, "WEBP", quality=85, method=1)
    address = "data:image/webp;base64," + base64.b64encode(content.getvalue()).decode()
    return Picture(role, walk.outcome, walk.row, address)


def _from_the_middle(indices: list[int]) -> list[int]:
    return [indices[k] for k in sorted(range(len(indices)), key=lambda k: abs(k - len(indices) // 2))]
