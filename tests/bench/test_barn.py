from pathlib import Path

import pytest

import hogwild

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "scripts/bench")
    import barn
    from barn_courses import Course, barn_courses, score, validation_courses

COURSE = Course("lane", Path(), (0, 0), (0, 10), 12.0)


@pytest.mark.parametrize(("seconds", "expected"), [(3, 0.5), (12, 0.5), (24, 0.25), (48, 0.125), (99, 0.125)])
def test_the_score_is_barns(seconds, expected):
    assert (score(True, seconds, 12.0), score(False, seconds, 12.0)) == (expected, 0)


def test_the_clock_starts_with_the_period_in_which_it_has_moved_a_tenth_of_a_metre():
    places = [(0, 0), (0, 0), (0, 0.09), (0, 3), (0, 6), (0, 9.05)]
    assert barn.judge(COURSE, places, False, 8) == {
        "success": True,
        "contact": False,
        "seconds": 24,
        "score": 0.25,
    }
    assert not barn.judge(COURSE, places, True, 8)["success"]
    assert not barn.judge(COURSE, places, False, 34)["success"]
    assert not barn.judge(COURSE, [*places[:-1], (0, 8.95)], False, 8)["success"]
    assert barn.judge(COURSE, places[:3], False, 8)["score"] == 0


def test_barn_has_fifty_worlds_with_references_a_little_over_the_straight_line(public_data):
    lengths = [course.reference_m for course in barn_courses(public_data / "barn")]
    assert len(lengths) == 50 and 10 < min(lengths) < max(lengths) < 15


@pytest.mark.slow
@pytest.mark.parametrize("simulator", ["ours", "mujoco"])
def test_the_shipped_jackal_gets_through_our_own_courses(simulator, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(barn.__file__).parent)
    if simulator == "mujoco":
        pytest.importorskip("mujoco")
    folder = hogwild.export_policy("pretrained", tmp_path / "robot", robot="jackal").parent
    runs = [
        run
        for course in validation_courses(tmp_path, 4)
        for run in barn.play_course(simulator, "pretrained", folder, 2, course)
    ]
    assert sum(run["score"] for run in runs) / len(runs) > 0.4
