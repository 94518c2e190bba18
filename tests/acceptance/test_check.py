"""`hogwild check`."""

import json
from pathlib import Path

import numpy as np
import pytest

from cli.commands import command
from envs.plans import room
from envs.robots import profile
from hogwild.acceptance.config import CONDITIONS, NOMINAL
from hogwild.acceptance.onboard import SimulatedRobot
from hogwild.acceptance.physics import Walls
from hogwild.acceptance.trips import drive
from hogwild_driver.geometry import Pose
from hogwild_envs.profiles import load_profile

MAP = Path(__file__).parents[2] / "data/samples/map.yaml"
QUICK = "--scenes", MAP, "--episodes", 4, "--max-route-m", 4


class Scripted:
    """Drives straight ahead for so many steps, and then has this status."""

    period_s = 0.2

    def __init__(self, steps, ending):
        self._steps, self._ending = steps, ending
        self.robot = type("Robot", (), {"success_m": 0.25})

    def reset(self):
        self.arrived, self.status = False, "driving"

    def command(self, scan, goal, velocity):
        self._steps -= 1
        if self._steps < 0:
            self.status, self.arrived = self._ending, self._ending == "arrived"
        return 0.2 * (self._steps >= 0), 0.0


@pytest.mark.parametrize(
    ("steps", "ending", "outcome"),
    [
        (25, "arrived", "arrived"),
        (15, "arrived", "stopped off the goal"),
        (35, "arrived", "stopped off the goal"),
        (25, "driving", "timed out"),
        (5, "stuck", "stuck"),
        (0, "no scan", "no scan"),
        (99, "arrived", "contact"),
    ],
)
def test_a_trip_is_judged_by_the_true_pose(steps, ending, outcome):
    robot = SimulatedRobot(profile(), CONDITIONS[NOMINAL], Walls(room(3, 2), 0.2), Pose(1 + 1j), seed=0)
    assert (
        drive(Scripted(steps, ending), robot, np.array([(1, 1), (2, 1)]), 15, False, lambda: None)[0]
        == outcome
    )


@pytest.mark.slow
def test_the_shipped_weights_pass_whatever_the_number_of_workers(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = (
        "check",
        "pretrained",
        "--robot",
        "turtlebot3",
        *QUICK,
        "--conditions",
        "later",
        "--json",
        "--strict",
    )
    status, out, _ = command(capfd, *flags, "--num-processes", 2)
    scores, alone = json.loads(out), json.loads(command(capfd, *flags, "--num-processes", 0)[1])
    assert status == 0 and scores["passed"] and scores["conditions"] == alone["conditions"]
    assert list(scores["conditions"]) == [NOMINAL, "later"]
    assert [scores["conditions"][NOMINAL][name]["outcomes"] for name in ("policy", "dwa")] == [
        {"arrived": 4}
    ] * 2
    assert [file.name for file in tmp_path.iterdir()] == ["check.html"]
    assert 'data-condition="later"' in (tmp_path / "check.html").read_text()


@pytest.mark.slow
def test_an_untrained_policy_fails_and_its_failures_are_drawn(capfd, opinionated, tmp_path):
    run = opinionated(task="robot", robot="turtlebot4", **load_profile("turtlebot4").values).rename(
        tmp_path / "<b>&run"
    )
    flags = "check", run, *QUICK, "--conditions", NOMINAL, "--no-dwa", "--num-processes", 0
    status, out, _ = command(capfd, *flags)
    page = (run / "check.html").read_text()
    assert status == 0 and "FAILED" in out and " / 0" in out
    assert page.count("data:image/webp") >= 3 and "&lt;b&gt;&amp;run" in page and "<b>&run" not in page
    status, out, error = command(capfd, *flags, "--no-guard", "--strict", "--json")
    assert status == 1 and "did not pass" in error
    assert json.loads(out)["conditions"][NOMINAL]["policy"]["contacts"] > 0


@pytest.mark.slow
def test_long_routes_are_driven_along_a_global_path(capfd, tmp_path):
    where = "--scenes", "generated:untidy-val", "--min-route-m", 20, "--max-route-m", 30, "--global-path"
    flags = "--episodes", 2, "--conditions", NOMINAL, "--num-processes", 0, "--out", tmp_path / "long.html"
    out = command(capfd, "check", "pretrained", "--robot", "turtlebot4", *where, *flags, "--json")[1]
    tally = json.loads(out)["conditions"][NOMINAL]["policy"]
    assert tally["arrivals"] == 1 and 20 / 0.26 < tally["seconds"] < 1.2 * 30 / 0.26


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "only a robot's can be checked"),
        (["--robot", "jackal", "--conditions", "lte"], "Did you mean 'late'"),
        (["--robot", "jackal", "--scenes", "nowhere.yaml"], "nowhere.yaml"),
        (["--robot", "jackal", "--out", "mine.html"], "is left as it is"),
    ],
)
def test_what_cannot_be_checked_is_refused(capfd, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.html").write_text("mine")
    status, _, error = command(capfd, "check", "pretrained", "--num-processes", 0, *flags)
    assert status == 2 and message in error
