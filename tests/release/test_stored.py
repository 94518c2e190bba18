"""What each version has stored still opens, whole; what a newer one stores is refused."""

import gzip
import json
import logging
import shutil
import tomllib
from pathlib import Path

import h5py
import numpy as np
import pytest
import tomli_w
import torch

import hogwild
from hogwild.report.page import write_report
from hogwild.report.results import results_from_files
from hogwild.report.run_files import read_run
from hogwild_envs.scenes.episodes.episode_files import VERSION_KEY
from release.store import contents

VERSIONS = sorted(Path(__file__).with_name("stored").iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def resume(run):
    return hogwild.train(run / "config.toml", run_dir=run, steps=48)


def test_each_file_holds_what_it_did(stored):
    found = contents(stored)
    for name, expected in json.loads((stored / "contents.json").read_text()).items():
        assert found[name] == pytest.approx(expected, abs=1e-5), name


@pytest.mark.slow
def test_a_run_is_reported_and_resumed_with_its_replay(stored, caplog):
    caplog.set_level(logging.INFO, "hogwild")
    run = stored / "run"
    before, history = json.loads((run / "summary.json").read_text()), (run / "metrics.jsonl").read_text()
    assert "cannot be read" not in write_report([run]).read_text()
    after = resume(run)
    assert [path.name for path in run.glob("*.toml")] == ["config.toml"]  # it is not taken for a user's own
    assert after["resumed_from_step"] == before["env_steps"] and after["updates"] > before["updates"]
    assert f"Restored {before['env_steps']} steps of replay" in caplog.text
    assert (run / "metrics.jsonl").read_text().startswith(history)


@pytest.mark.slow
def test_a_run_from_before_clearance_is_repeated_and_fine_tuned_as_it_was(tmp_path):
    first = Path(__file__).with_name("stored") / "0.1.0"
    hogwild.train(first / "run/config.toml", run_dir=tmp_path / "again")
    hogwild.train(
        checkpoint=first / "a3c.pt", run_dir=tmp_path / "tuned", steps=1, mode="train", num_processes=0
    )
    for name in ("again", "tuned"):
        config = tomllib.loads((tmp_path / name / "config.toml").read_text())
        assert (config["network"]["clearance"], config["sim"]["sliding"]) == (False, True)


def test_the_report_of_a_run_from_before_untouched_works_it_out(tmp_path):
    run = shutil.copytree(Path(__file__).with_name("stored") / "0.1.0/run", tmp_path / "run")
    results = results_from_files(read_run(run, "run"))
    assert "untouched" not in results.run.summary["eval"] and results.scores["untouched"] == 0


def make_newer(path):
    if path.suffix == ".pt":
        torch.save(torch.load(path) | {"format_version": 99}, path)
    elif path.suffix == ".h5":
        with h5py.File(path, "r+") as file:
            file.attrs["version"] = 99
    elif path.suffix == ".toml":
        path.write_text(tomli_w.dumps(tomllib.loads(path.read_text()) | {"format_version": 99}))
    elif path.suffix in (".json", ".jsonl"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}) + "\n")
    elif path.suffix == ".gz":
        document = json.loads(gzip.decompress(path.read_bytes())) | {VERSION_KEY: 99}
        path.write_bytes(gzip.compress(json.dumps(document).encode()))
    else:
        arrays = dict(np.load(path))
        header = json.loads(arrays["header"].item()) | {"format_version": 99}
        np.savez(path, **arrays | {"header": json.dumps(header)})


@pytest.mark.parametrize(
    ("name", "use"),
    [
        *(
            (name, contents)
            for name in (
                "a3c.pt",
                "concepts.pt",
                "run/eval/watch-*",
                "houses.h5",
                "questions.h5",
                "episodes.json.gz",
            )
        ),
        ("run/summary.json", lambda folder: write_report([folder / "run"])),
        *(
            (f"run/{name}", lambda folder: resume(folder / "run"))
            for name in ("config.toml", "checkpoints/latest.pt", "replay/index.npz")
        ),
    ],
)
def test_a_newer_file_is_refused_and_left_as_it_is(stored, name, use):
    (path,) = stored.glob(name)
    make_newer(path)
    content = path.read_bytes()
    with pytest.raises(hogwild.InputError, match=r"(?i)version (is )?99.*upgrade"):
        use(stored)
    assert path.read_bytes() == content
