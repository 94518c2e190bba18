import math
from pathlib import Path

import pytest

# Not left on the path, where eqa.py and other benchmarks would hide the test folders of the same names.
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "scripts/bench")
    from trainers.runner import CannotRun
    from trainers.summary import rank, rate, results_table, seconds_to, spl_at


def run(*points):
    curve = [{"seconds": seconds, "env_steps": 100 * (seconds - 5), "spl": spl} for seconds, spl in points]
    return {"curve": curve, "memory_mb": 500}


FAST, SLOW = run((10, 0.4), (20, 0.8), (30, 0.6), (280, 0.9)), run((10, 0.1), (590, 0.5), (900, 0.65))


def test_a_goal_is_reached_where_the_curve_first_crosses_it():
    assert seconds_to(FAST, 0.7) == pytest.approx(17.5)
    assert seconds_to(FAST, 0.3) == 10  # nothing is known of the time before the first point
    assert seconds_to(SLOW, 0.7) == math.inf


def test_a_run_that_ended_early_keeps_its_last_score():
    assert (spl_at(FAST, 300), spl_at(SLOW, 300)) == pytest.approx((0.9, 0.3))


def test_the_rate_leaves_out_the_start():
    assert rate(FAST) == 100


def test_peers_that_never_arrive_rank_by_their_last_score():
    worst = run((10, 0.1), (900, 0.2))
    assert sorted([worst, SLOW, FAST], key=rank) == [FAST, SLOW, worst]


def test_a_peer_that_never_arrives_gets_a_lower_bound():
    row = results_table({"ours": [FAST], "theirs": [SLOW]}, 900).splitlines()[-1]
    assert row == "| theirs | 1 | 100 | 797 | over 900 | over 51.4 | 0.300 | 500 |"


def test_a_failure_is_quoted_up_to_its_first_error():
    assert (
        str(CannotRun.from_output("Traceback\nOSError: no\nwaiting\nKeyError: 1")) == "Traceback\nOSError: no"
    )
