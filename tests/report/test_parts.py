"""What goes into a report, and what it refuses."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hogwild import InputError
from hogwild.config.resolve import resolve
from hogwild.config.run import EvalConfig
from hogwild.config.values import to_toml
from hogwild.evaluation.watcher import SETTINGS_THAT_DECIDE_SCORES
from hogwild.report.charts import SeedSeries, median_curve, plot, round_ticks
from hogwild.report.episodes import choose_episodes
from hogwild.report.groups import SeedGroup, differing_settings, group_seeds, shared_name
from hogwild.report.labels import watched_title
from hogwild.report.page import write_report, write_report_after_training
from hogwild.report.results import RunResults, episodes_key
from hogwild.report.run_files import MAX_POINTS, Series, read_history, read_run
from hogwild.runs.folder import RunFolder
from hogwild.video.trajectory import outcome


def episode(spl=0.0, geodesic_m=5.0, **changes):
    row = {"success": spl > 0, "stopped": spl > 0, "steps": 500, "collisions": 0, "path_m": 50.0}
    return row | {"spl": spl, "soft_spl": spl, "geodesic_m": geodesic_m} | changes


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        (episode(0.5, collisions=400), "success"),
        (episode(stopped=True, collisions=400), "stopped early"),
        (episode(collisions=167), "stuck"),
        (episode(path_m=12.4), "stuck"),
        (episode(collisions=166, path_m=12.6), "timed out"),
    ],
)
def test_kinds_of_failure(row, kind):
    assert outcome(row, step_m=0.25) == kind


def test_pictured_episodes_are_long_successes_the_median_and_each_kind_of_failure():
    short = [episode(spl, geodesic_m=1) for spl in (1.0, 0.5, 0.4, 0.3)]
    long = [episode(spl, geodesic_m=9) for spl in (0.6, 0.9, 0.7, 0.8)]
    failed = [episode(), episode(), episode(), episode(stopped=True), episode(path_m=0)]
    rows = [{"invalid": "scene missing"}, *short, *long, *failed]
    chosen = {}
    for role, index in choose_episodes(rows, 0.25):
        chosen.setdefault(role, []).append(rows[index])
    assert [row["spl"] for row in chosen["best"]] == [0.9, 0.8, 0.7]
    assert [row["spl"] for row in chosen["typical"]] == [0.4, 0.3, 0.5]
    assert {outcome(row, 0.25) for row in chosen["failed"]} == {"stopped early", "stuck", "timed out"}


@pytest.mark.parametrize("count", [1, 3, 149, 151, 700, 30_000])
def test_a_history_is_thinned_but_keeps_its_ends_and_rare_evaluations(tmp_path, count):
    with (tmp_path / "metrics.jsonl").open("w") as file:
        for step in range(1, count + 1):
            scored = {"eval/spl": 0.5, "eval/env_steps": step - 1} if step % 997 == 1 else {}
            print(json.dumps({"env_steps": step, "seconds": step, "line": 2 * step} | scored), file=file)
    series = read_history(tmp_path / "metrics.jsonl").series
    assert len(series["line"].values) == min(count, MAX_POINTS)
    assert series["line"].env_steps[[0, -1]].tolist() == [1, count]
    np.testing.assert_allclose(series["line"].values, 2 * series["line"].env_steps)
    assert series["eval/spl"].env_steps.tolist() == list(range(0, count, 997))


@pytest.mark.parametrize(
    ("names", "shared"),
    [
        (["algo=ppo,seed=1", "algo=ppo,seed=2"], "algo=ppo"),
        (["wide-seed10", "wide-seed11"], "wide"),
        (["linseed-1", "linseed-2"], "linseed"),
        (["a", "b"], ""),
        (["seed1", "seed2"], ""),
        (["seed=1,lr=0.01", "seed=2,lr=0.01"], "lr=0.01"),
        (["wide-10", "wide-11"], "wide"),
        (["ppo_s1_long", "ppo_s12_long"], "ppo_long"),
        (["1/nav", "2/nav"], "nav"),
        (["run1", "run2"], "run"),
        (["pointnav-20260101-1200", "pointnav-20260101-1215"], "pointnav-20260101"),
    ],
)
def test_a_group_is_named_without_its_seeds(names, shared):
    assert shared_name(names) == shared


def seeds_merged(*seeds):
    several = [Series.of((x, x, y) for x, y in seed) for seed in seeds]
    return median_curve(SeedSeries(SeedGroup("", "", []), "scored", "", several))


def test_seeds_merge_where_all_have_values_and_are_drawn_alone_elsewhere():
    curve = seeds_merged([(0, 0), (10, 1)], [(0, 0), (20, 4)], [(-10, -6), (20, 12)])
    assert (curve.x.tolist(), curve.y.tolist()) == ([0, 10], [0, 2])
    assert [edge.tolist() for edge in curve.band] == [[0, 1], [0, 6]]
    assert np.array(curve.loose).tolist() == [[[10, 20], [2, 4]], [[-10, 0], [-6, 0]], [[10, 20], [6, 12]]]
    assert plot("", "", [curve], (500, 200)).y_ticks[-1][1] == "15"


@given(st.lists(st.sets(st.integers(0, 100), min_size=1), min_size=2, max_size=5), st.randoms())
def test_no_line_falls_if_no_seed_does_and_no_seed_is_cut_short(steps, random):
    seeds = [list(zip(sorted(own), sorted(random.random() for _ in own), strict=True)) for own in steps]
    curve = seeds_merged(*seeds)
    assert all((np.diff(y) > -1e-9).all() for _, y in curve.lines)
    assert {x for xs, _ in curve.lines for x in xs} == set().union(*steps)
    assert plot("", "", [curve], (500, 200)).strokes


@pytest.mark.parametrize(("low", "high"), [(0, 0), (5, 5), (-3, -3), (0, 0.93), (-1e-9, 2e-9), (-1e38, 1e38)])
def test_an_axis_takes_in_its_values(low, high):
    ticks = round_ticks(low, high, 4)
    assert 2 <= len(ticks) <= 8
    assert ticks[0] <= low <= high <= ticks[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("summary.json", '"format_version": 1', '"format_version": 99'),
        ("config.toml", "format_version = 3", "format_version = 99"),
    ],
)
def test_a_newer_format_is_refused_but_only_warned_of_at_the_end_of_a_run(
    navigator_copy, caplog, name, old, new
):
    path = navigator_copy / name
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"{name} has format version 99.*Upgrade"):
        write_report([navigator_copy])
    write_report_after_training(lambda: RunFolder(navigator_copy), hurried=False)
    assert "The report was not written" in caplog.text


@pytest.mark.slow
def test_bad_paths_are_explained(navigator_copy, tmp_path):
    for runs, out, words in (
        ([], None, "nothing to report"),
        ([tmp_path / "absent"], None, "is not a folder"),
        ([tmp_path], None, "has no config.toml"),
        ([navigator_copy], navigator_copy / "metrics.jsonl", "ends in .html"),
        ([navigator_copy], navigator_copy / "train.log" / "report.html", "Cannot write"),
    ):
        with pytest.raises(InputError, match=words):
            write_report(runs, out)


@pytest.mark.slow
def test_a_hurried_report_plays_nothing(navigator_copy, monkeypatch):
    monkeypatch.delattr("hogwild.report.page.ResultsBuilder")
    (navigator_copy / "report.html").unlink()
    write_report_after_training(lambda: RunFolder(navigator_copy), hurried=True)
    page = (navigator_copy / "report.html").read_text()
    assert "Success by distance" in page
    assert "<img" not in page


@pytest.mark.parametrize(("backend", "ending"), [("builtin", ""), ("habitat", ", backend habitat")])
def test_a_watched_title_names_only_unusual_settings(backend, ending):
    config = EvalConfig(task="pointnav", scenes="generated:val", episodes=5, backend=backend).plain()
    settings = {name: config[name] for name in SETTINGS_THAT_DECIDE_SCORES if name in config}
    assert watched_title(settings) == f"Watched on generated:val, episodes 5{ending}"


def run_with(tmp_path, name, config):
    (tmp_path / name).mkdir()
    (tmp_path / name / "config.toml").write_text(to_toml(config))
    return read_run(tmp_path / name, name)


def test_a_setting_without_effect_splits_no_group_but_an_unset_one_does(tmp_path):
    """Older runs stored every setting, such as the lidar's in a run without a lidar."""
    new = resolve({"seed": 1}).plain()
    old = new | {"seed": 2, "sim": new["sim"] | {"lidar_rays": 64}, "explore": {"max_steps": 5}}
    configs = {"new": new, "old": old, "capped": new | {"max_active": 1}}
    runs = [run_with(tmp_path, name, config) for name, config in configs.items()]
    groups = group_seeds([RunResults(run=run) for run in runs])
    assert [[member.run.name for member in group.members] for group in groups] == [["new", "old"], ["capped"]]
    assert differing_settings(runs) == ["seed", "max_active"]


@pytest.mark.parametrize(("task", "sensors"), [("pointnav", "scan lidar"), ("objectnav", "depth blind")])
def test_runs_share_a_table_across_sensors_but_not_across_rules(tmp_path, task, sensors):
    one, other = sensors.split()
    changes = [{"sensors": one}, {"sensors": other}, {"sensors": one, "sim.success_m": 1.0}]
    configs = [resolve({"task": task, **change}).plain() for change in changes]
    keys = [episodes_key(run_with(tmp_path, str(k), config), []) for k, config in enumerate(configs)]
    assert keys[0] == keys[1] != keys[2]
