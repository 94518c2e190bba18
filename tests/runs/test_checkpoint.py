"""Saving, resuming and fine-tuning, with files that are whole, damaged or hostile."""

import os
import random
import shutil
from pathlib import Path

import pytest
import torch

import hogwild
from hogwild.runs.checkpoint import FORMAT_VERSION, DamagedCheckpoint, read_checkpoint
from hogwild.runs.folder import RunFolder
from hogwild.training.saver import Saver
from hogwild_envs.files import write_atomically
from processes import troubled
from processes.live import BATCH, CALM, logged_steps

SETTINGS = {"model": "processes.troubled:Linear", "steps": 1280, "num_processes": 0, "save_steps": 256}


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    hogwild.train(task=CALM, run_dir=folder, eval_episodes=2, eval_seconds=1000, **BATCH, **SETTINGS)
    return folder


@pytest.fixture
def latest(finished_run, folder):
    """In a copy of that run, at `folder`."""
    shutil.copytree(finished_run, folder)
    return folder / "checkpoints/latest.pt"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_checkpoint_is_plain_data_and_complete(latest):
    saved = torch.load(latest, weights_only=True)
    assert saved["format_version"] == FORMAT_VERSION
    assert saved["model"]["seen"] > 0
    assert saved["optimizer"]["model"]["steps"] == saved["counters"]["updates"] == 10
    assert saved["optimizer"]["model"]["moments"]["layer.weight"].abs().min() > 0
    assert saved["counters"]["env_steps"] == saved["best"]["env_steps"] == saved["config"]["steps"] == 1280
    assert saved["seconds"] > 0


@pytest.mark.slow
def test_only_the_newest_numbered_checkpoints_are_kept(latest):
    numbered = [f"step-{steps:012}.pt" for steps in (768, 1024, 1280)]
    assert sorted(path.name for path in latest.parent.iterdir()) == ["best.pt", "latest.pt", *numbered]


@pytest.mark.slow
def test_the_first_best_checkpoint_makes_a_run_worth_resuming_at_once(latest):
    saver = Saver(lambda: RunFolder(latest.parents[1]), None, every_seconds=60, every_steps=None, keep=3)
    assert not saver.due(1280, 10)
    saver.offer_best(read_checkpoint(latest), "return", 5, {})
    assert saver.due(1280, 10)


def test_a_file_is_synced_before_it_replaces_the_old_one(tmp_path, monkeypatch):
    path, seen = tmp_path / "latest.pt", []
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", lambda file: seen.append((os.fstat(file).st_ino, path.read_bytes())))
    write_atomically(path, b"new")
    assert seen == [(path.stat().st_ino, b"old"), (tmp_path.stat().st_ino, b"new")]


@pytest.mark.slow
def test_repeating_a_finished_run_restores_everything_and_changes_nothing(train, latest, folder):
    before, steps = read_checkpoint(latest), logged_steps(folder)
    assert train(**SETTINGS)["resumed_from_step"] == 1280
    after = read_checkpoint(latest)
    torch.testing.assert_close(
        [after.model, after.optimizer], [before.model, before.optimizer], rtol=0, atol=0
    )
    assert (after.counters, after.seconds, after.best) == (before.counters, before.seconds, before.best)
    assert logged_steps(folder) == steps


@pytest.mark.slow
def test_more_steps_extend_a_run_with_any_number_of_workers(train, latest, folder):
    result = train(**SETTINGS | {"steps": 3000, "num_processes": 3, "log_seconds": 0.001})
    assert result["resumed_from_step"] == 1280 and result["env_steps"] >= 3000
    assert read_checkpoint(latest).optimizer["model"]["steps"] == result["env_steps"] // 128
    assert logged_steps(folder) == sorted(set(logged_steps(folder)))


@pytest.mark.slow
def test_a_conflicting_config_is_refused_by_name_and_touches_nothing(train, latest, folder):
    before = contents(folder)
    with pytest.raises(
        hogwild.InputError, match=r"--a3c.gamma was 0.99 and is now 0.5; --seed was 0 and is now 7"
    ):
        train(**SETTINGS, seed=7, a3c={"gamma": 0.5})
    assert contents(folder) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[: len(whole) // 2],
        lambda whole: b"",
        lambda whole: whole.replace(b"layer", b"lawer"),
    ],
    ids=["cut short", "empty", "corrupt"],
)
def test_a_damaged_latest_falls_back_to_the_newest_whole_checkpoint(train, latest, folder, caplog, damage):
    for name in ("latest.pt", "best.pt", "step-000000001280.pt"):
        latest.with_name(name).write_bytes(damage(latest.with_name(name).read_bytes()))
    assert train(**SETTINGS)["resumed_from_step"] == 1024
    assert "latest.pt is damaged" in caplog.text and "Falling back to step-000000001024.pt" in caplog.text
    assert read_checkpoint(latest).env_steps == 1280
    assert logged_steps(folder) == sorted(set(logged_steps(folder)))


@pytest.mark.slow
def test_a_run_with_no_whole_checkpoint_is_not_overwritten(train, latest, folder):
    for path in latest.parent.iterdir():
        path.write_bytes(b"rubbish")
    before = contents(folder)
    with pytest.raises(hogwild.InputError, match=r"No checkpoint .* can be read"):
        train(**SETTINGS)
    assert contents(folder) == before


@pytest.mark.slow
def test_no_flipped_bit_changes_what_is_loaded(latest):
    whole, original, chance, refused = latest.read_bytes(), read_checkpoint(latest), random.Random(0), 0
    for position in chance.sample(range(len(whole)), 300):
        flipped = bytearray(whole)
        flipped[position] ^= 1 << chance.randrange(8)
        latest.write_bytes(flipped)
        try:
            read = read_checkpoint(latest)
        except DamagedCheckpoint:
            refused += 1
        else:  # padding, or a date
            torch.testing.assert_close([read.model, read.optimizer], [original.model, original.optimizer])
            assert (read.counters, read.config) == (original.counters, original.config)
    assert refused > 100


@pytest.mark.slow
def test_a_tensor_marked_as_a_folder_is_refused(latest):
    """No checksum covers the bit, and torch would return the tensor's memory unfilled."""
    flipped = bytearray(latest.read_bytes())
    flipped[flipped.rindex(b"PK\1\2", 0, flipped.rindex(b"/data/0")) + 38] ^= 0x10
    latest.write_bytes(flipped)
    with pytest.raises(DamagedCheckpoint, match="marked as a folder"):
        read_checkpoint(latest)


@pytest.mark.slow
def test_a_checkpoint_that_would_run_code_is_refused(latest, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    torch.save(torch.load(latest) | {"best": Trap()}, latest)
    with pytest.raises(hogwild.InputError, match="more than tensors and plain data"):
        hogwild.load_policy(latest)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.slow
def test_a_newer_format_is_refused_and_not_passed_over(train, latest):
    torch.save(torch.load(latest) | {"format_version": FORMAT_VERSION + 1}, latest)
    with pytest.raises(hogwild.InputError, match=rf"format version {FORMAT_VERSION + 1}.*Upgrade"):
        train(**SETTINGS)


@pytest.mark.slow
def test_fine_tuning_starts_from_the_weights_with_fresh_counters(train, finished_run, folder):
    result = train(checkpoint=finished_run, steps=128, num_processes=0, lr=1e-9, seed=5)
    assert (result["resumed_from_step"], result["env_steps"], result["updates"]) == (0, 128, 1)
    source, tuned = (read_checkpoint(run / "checkpoints/latest.pt") for run in (finished_run, folder))
    torch.testing.assert_close(tuned.model["layer.weight"], source.model["layer.weight"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "model", "explanation"),
    [
        ({"size": 3}, "mlp", r"it observes .*2.* where this task gives .*3"),
        ({"actions": 4}, "mlp", r"its actions are Discrete\(2\), where this task takes Discrete\(4\)"),
        ({}, "gru", "holds another network"),
    ],
)
def test_weights_that_do_not_fit_are_explained(train, finished_run, folder, change, model, explanation):
    with pytest.raises(hogwild.InputError, match=explanation):
        train(task=troubled.register(**change), model=model, checkpoint=finished_run, num_processes=0)
    assert not folder.exists()


@pytest.mark.slow
def test_fine_tuning_with_other_sensors_is_explained(train, folder, tmp_path):
    navigation = {"task": "pointnav", "steps": 1, "num_processes": 0, "envs_per_worker": 1, "mode": "train"}
    train(**navigation)
    with pytest.raises(hogwild.InputError, match=r"scan .* where this task gives .*lidar.*--sensors"):
        train(**navigation, sensors=("lidar",), checkpoint=folder, run_dir=tmp_path / "tuned")
