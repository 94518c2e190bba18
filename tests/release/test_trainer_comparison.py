import math
import sys
import threading
import time
from pathlib import Path

import pytest

# Not left on the path, where eqa.py and other benchmarks would hide the test folders of the same names.
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "scripts/bench")
    from trainers.entries import Entry
    from trainers.runner import CannotRun, TimedRun
    from trainers.summary import rate, results_table, seconds_to, spl_at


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


def test_the_last_goal_is_the_best_that_a_peer_has_at_five_minutes_and_each_sides_best_row_counts():
    steady, brief = run((10, 0.1), (250, 0.7), (300, 0.8)), run((10, 0.0), (70, 0.7))
    runs = {"hogwild": [FAST], "steady": [steady], "steady, soonest": [brief], "slow": [SLOW]}
    assert results_table(runs, 900).split("\n\n")[-2:] == [
        "To 0.700 SPL, the best peer takes 4.0 times as long.",
        "To 0.800 SPL, the best peer takes 15.0 times as long.",
    ]


def test_a_peer_that_was_stopped_early_has_no_time_for_the_last_goal():
    runs = {"hogwild": [FAST], "steady": [run((10, 0.1), (300, 0.8))], "brief": [run((10, 0.0), (80, 0.7))]}
    assert "| brief | 1 | 100 | 70.0 | 80.0 |  |  | 500 |" in results_table(runs, 900)


def test_a_peer_that_never_arrives_gets_a_lower_bound():
    text = results_table({"hogwild": [FAST], "theirs": [SLOW]}, 900)
    assert "| theirs | 1 | 100 | 796.7 | never | 300.0 | 0.300 | 500 |" in text
    assert "To 0.700 SPL, the best peer takes over 51.4 times" in text


def test_a_failure_is_quoted_up_to_its_first_error():
    assert (
        str(CannotRun.from_output("Traceback\nOSError: no\nwaiting\nKeyError: 1")) == "Traceback\nOSError: no"
    )


def test_the_last_weights_count_even_if_they_are_written_before_a_snapshot_is_due(tmp_path):
    class Brief(Entry):
        def command(self, settings, seed):
            saving = f"torch.save({{'env_steps': 7, 'model': {{}}}}, {self.snapshots!r})"
            waiting = "while not os.path.exists('end'): time.sleep(0.01)"
            return [sys.executable, "-c", f"import os, time, torch\n{saving}\n{waiting}"]

    with TimedRun(Brief(name="brief", model="gru"), {}, 0, tmp_path) as timed:
        while not list((tmp_path / "run").glob("*.pt")):
            time.sleep(0.01)
        time.sleep(0.1)
        threading.Timer(0.5, (tmp_path / "run/end").touch).start()
        assert timed.snapshot_after(0).env_steps == 7
        assert timed.snapshot_after(0) is None
