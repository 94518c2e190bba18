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
    assert after["resumed_from_step"] == before["env_steps"] and after["updates"] > before["updates"]
    assert f"Restored {before['env_steps']} steps of replay" in caplog.text
    assert (run / "metrics.jsonl").read_text().startswith(history)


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
