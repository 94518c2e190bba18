"""Reports, read in Chromium."""

import csv
import json
import os
import shutil
from collections import Counter

import gymnasium
import pytest

import hogwild
from evaluation.toys import HOSTILE_RUN, HOSTILE_SCENE, LENGTH, SIM, Lamp, train_navigator
from hogwild.cli.main import main
from hogwild.evaluation.watcher import watch
from hogwild.report.page import write_report, write_report_after_training
from hogwild.runs.claim import claimed
from hogwild.runs.folder import RunFolder

pytestmark = pytest.mark.slow


def cells(page, table):
    rows = page.locator(f"{table} tbody tr")
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.innerText))")


def shown(page, metric):
    """Each policy's mean and interval, as printed."""
    return {
        row.locator(".name").inner_text(): row.locator(f"[data-metric={metric}]").inner_text().split("\n")
        for row in page.locator("table.scores").last.locator("tbody tr").all()
    }


def printed(scores, metric):
    return [f"{scores[metric]:.3f}", "{:.3f} to {:.3f}".format(*scores["ci95"][metric])]


def episodes_of(run):
    with (run / "episodes.csv").open() as file:
        return list(csv.DictReader(file))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_run_shows_its_scores_beside_baselines_on_the_same_episodes(visit, navigator, two_houses):
    scores = shown(visit(navigator / "report.html"), "soft_spl")
    summary = json.loads((navigator / "summary.json").read_text())
    assert list(scores) == [HOSTILE_RUN, "random", "goal-follower", "replan", "oracle"]
    assert scores[HOSTILE_RUN] == printed(summary["eval"], "soft_spl")
    for name in ("random", "oracle"):
        alone = hogwild.evaluate(
            policy=name, scenes=two_houses, episodes=12, sim=SIM | {"sliding": False}, num_processes=0
        )
        assert scores[name] == printed(alone, "soft_spl")


def test_names_with_html_stay_text(visit, navigator):
    page = visit(navigator / "report.html")
    assert page.locator("h1").inner_text() == HOSTILE_RUN
    assert page.title().startswith(HOSTILE_RUN)
    assert HOSTILE_SCENE in [row[0] for row in cells(page, ".by-scene")]
    assert HOSTILE_SCENE in page.locator(".episode .scene").all_inner_texts()


def test_the_breakdowns_count_the_episodes_of_the_run(visit, navigator):
    page, rows = visit(navigator / "report.html"), episodes_of(navigator)
    wins = Counter(row["scene"] for row in rows if float(row["success"]))
    assert 0 < wins.total() < 12
    assert {row[0]: row[2] for row in cells(page, ".by-scene")} == {
        row["scene"]: f"{wins[row['scene']] / 6:.0%}" for row in rows
    }
    near = sum(float(row["geodesic_m"]) < 2 for row in rows)
    by_distance = {row[0]: int(row[-1]) for row in cells(page, ".by-distance")}
    assert by_distance == {"0 to 2 m": near, "2 to 4 m": 12 - near}
    failures = [int(row[-1]) for row in cells(page, ".failures")]
    assert sum(failures) == 12 - wins.total()
    assert failures[0] == sum(row["stopped"] == "True" and not float(row["success"]) for row in rows)


def test_pictures_load_and_show_the_episodes_that_were_scored(visit, navigator):
    page = visit(navigator / "report.html")
    rows = {(row["scene"], row["episode_id"]): row for row in episodes_of(navigator)}
    figures = page.locator(".episode").all()
    assert len(figures) >= 6
    for figure in figures:
        row = rows[figure.locator(".scene").inner_text(), figure.locator(".id").inner_text()]
        assert f"{row['steps']} steps · {float(row['path_m']):.1f} m walked" in figure.inner_text()
        assert figure.locator("img").evaluate("image => image.naturalWidth") > 0


def test_curves_time_and_config_are_there(visit, navigator):
    page = visit(navigator / "report.html")
    captions = page.locator("#learning figcaption").all_inner_texts()
    assert captions[:2] == ["SPL by environment step", "SPL by training time"]
    assert {"entropy", "loss/value", "staleness"} <= set(page.locator("#diagnostics b").all_text_contents())
    shares = {row[0]: float(row[-1].rstrip("%")) for row in cells(page, ".shares")}
    assert "simulation" in shares
    assert sum(shares.values()) == pytest.approx(100, abs=2)
    assert ["workers", "simulation"] in [row[:2] for row in cells(page, ".traced")]
    assert page.locator("#config dl div", has_text="sim.max_steps").locator("dd").inner_text() == "60"


def test_several_runs_group_their_seeds_and_show_what_differs(visit, navigator, tmp_path):
    runs = []
    for name, seed, memory, spl in (
        ("a", 1, 64, 0.1),
        ("b", 2, 64, 0.9),
        ("c", 3, 64, 0.2),
        ("d", 1, 32, 0.5),
    ):
        runs.append(run := shutil.copytree(navigator, tmp_path / name / "run"))
        edit(run / "config.toml", "\nseed = 0", f"\nseed = {seed}")
        edit(run / "config.toml", "cache_mb = 16.0", f"cache_mb = {memory}.0")
        summary = json.loads((run / "summary.json").read_text())
        summary["eval"]["spl"] = spl
        (run / "summary.json").write_text(json.dumps(summary))
    main(["report", *map(str, runs), "--out", str(tmp_path / "new" / "all.html")])
    page = visit(tmp_path / "new" / "all.html")
    scores = shown(page, "spl")
    assert scores["cache_mb 64.0 (3 seeds)"] == ["0.200", "0.100 to 0.900"]
    assert scores["d/run"][0] == "0.500"
    assert cells(page, ".differences") == [["seed", "1, 2, 3", "1"], ["cache_mb", "64.0", "32.0"]]
    chart = page.locator("#learning .chart").first
    assert (chart.locator(".scored").count(), chart.locator("polygon").count()) == (2, 1)
    assert [text.split()[0] for text in page.locator("#episodes h3").all_inner_texts()] == ["c/run", "d/run"]


def test_a_run_in_progress_is_scored_from_its_newest_checkpoint(visit, navigator_copy):
    run = navigator_copy
    expected = json.loads((run / "summary.json").read_text())["eval"]
    (run / "summary.json").unlink()
    (run / "episodes.csv").write_text("left,from\nan earlier,ending\n")
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"env_steps": 5000, "entropy": NaN}\n{"env_steps": 99999999, "seconds": 3')
    with claimed(RunFolder(run)):
        page = visit(write_report([run]))
    assert page.locator("header .chip").first.inner_text() == "in progress"
    assert page.locator(".tiles div", has_text="Steps").first.locator("b").inner_text() == "5k"
    assert shown(page, "soft_spl")["copy"] == printed(expected, "soft_spl")
    assert page.locator(".episode").count() >= 6


def test_a_run_that_has_only_just_begun(visit, navigator, tmp_path):
    shutil.copy(navigator / "config.toml", tmp_path)
    page = visit(write_report([tmp_path]))
    assert "No checkpoint has been scored yet" in page.locator("#scores").inner_text()


@pytest.mark.parametrize(
    ("scenes", "words"), [("/gone.h5", "no longer at"), ("generated:test:2", "have changed")]
)
def test_scenes_that_moved_or_changed_cost_only_the_pictures(
    visit, navigator_copy, two_houses, scenes, words
):
    edit(navigator_copy / "config.toml", str(two_houses), scenes)
    page = visit(write_report([navigator_copy]))
    assert words in page.locator(".note").inner_text()
    assert page.locator(".episode").count() == 0
    assert len(cells(page, ".by-scene")) == 2
    assert "oracle" in shown(page, "spl")


def test_baselines_cut_short_are_compared_on_their_own_episodes(visit, two_houses, tmp_path, monkeypatch):
    monkeypatch.setattr("hogwild.tasks.navigation.task.NavigationTask.eval_batch", 5)
    monkeypatch.setattr("hogwild.report.page.MAX_PLAY_SECONDS", 0)
    train_navigator(tmp_path / "run", two_houses, steps=512)
    page = visit(tmp_path / "run" / "report.html")
    assert "the first 5" in page.locator(".scores caption").last.inner_text()
    mean = sum(float(row["soft_spl"]) for row in episodes_of(tmp_path / "run")[:5]) / 5
    assert shown(page, "soft_spl")["run"][0] == f"{mean:.3f}"
    assert visit(write_report([tmp_path / "run"])).locator("table.scores").count() == 1


def test_watched_scores_are_shown_for_a_run_without_an_evaluator(visit, two_houses, tmp_path):
    run = tmp_path / "run"
    train_navigator(run, two_houses, mode="train", steps=1024, save_steps=512)
    scores = watch(run, hogwild.EvalConfig(num_processes=0), patience_minutes=0)
    write_report_after_training(lambda: RunFolder(run), hurried=True)
    page = visit(run / "report.html")
    assert shown(page, "soft_spl") == {"run": printed(scores, "soft_spl")}
    assert page.locator("#learning .chart").first.locator(".watched circle").count() == 2


def test_a_gymnasium_environment_runs_only_in_a_child_and_may_hang(visit, tmp_path, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Trap-v0", Lamp, kwargs={"traps": str(tmp_path)})
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    run = tmp_path / "run"
    hogwild.train(task=spec.id, run_dir=run, steps=256, num_processes=0, eval_episodes=3)
    (built_here := tmp_path / f"built-in-{os.getpid()}").unlink()

    page = visit(write_report([run]))
    assert {name: cell[0] for name, cell in shown(page, "return").items()} == dict.fromkeys(
        ["run", "random"], f"{LENGTH:.3f}"
    )
    assert page.locator("#episodes").count() == 0

    (tmp_path / "hang").touch()
    shutil.rmtree(run / "eval")
    edit(run / "config.toml", "num_processes = 0", "num_processes = 1")
    monkeypatch.setattr("hogwild.report.results.MOST_CHILD_SECONDS", 1.0)
    write_report_after_training(lambda: RunFolder(run), hurried=False)
    assert "The baselines are missing" in visit(run / "report.html").locator(".note").inner_text()
    assert not built_here.exists()
