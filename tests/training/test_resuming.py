"""Resuming changes only what was asked."""

import shutil
import tomllib
from pathlib import Path

import pytest
import torch

import hogwild
from hogwild.cli.main import main
from hogwild.cluster.status import read_status
from hogwild_envs.scenes import discovery as contents
from processes.live import summary

SAMPLES = Path(__file__).resolve().parents[2] / "data" / "samples"
OWN = {
    "model": "processes.troubled:Linear",
    "num_processes": 0,
    "steps": 1280,
    "seed": 5,
    "save_steps": 128,
    "keep_checkpoints": 100,
    "save_seconds": 7,
    "eval_max_steps": 50,
    "fused": False,
    "mode": "train",
}
NAVIGATION = {"num_processes": 0, "steps": 32, "envs_per_worker": 1, "eval_episodes": 2}


def settings(folder):
    return tomllib.loads((folder / "config.toml").read_text())


def rewrite(folder, change):
    for path in (folder / "checkpoints").iterdir():
        content = torch.load(path)
        change(content)
        torch.save(content, path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "resume",
    [
        lambda folder: main(["train", "--run-dir", str(folder)]),
        lambda folder: hogwild.train(run_dir=folder),
        lambda folder: hogwild.train(hogwild.TrainConfig(run_dir=folder)),
    ],
    ids=["command", "keywords", "config"],
)
def test_a_plain_resume_keeps_every_setting_and_checkpoint(train, folder, resume):
    train(**OWN)
    before, files = settings(folder), sorted((folder / "checkpoints").iterdir())
    resume(folder)
    assert len(files) == 11 and sorted((folder / "checkpoints").iterdir()) == files
    assert settings(folder) == before and summary(folder)["resumed_from_step"] == 1280


@pytest.mark.slow
def test_a_run_that_saved_no_steps_passes_on_its_settings_but_binds_nobody(train, folder):
    train(**OWN | {"save_steps": None, "keep_checkpoints": 0})
    before = settings(folder)
    for given, expected in [
        ({}, before),
        (OWN | {"task": "CartPole-v1", "model": "mlp"}, {"task": "CartPole-v1"}),
    ]:
        rewrite(folder, lambda content: content["counters"].update(env_steps=0))
        assert hogwild.train(run_dir=folder, **given)["resumed_from_step"] == 0
        assert settings(folder).items() >= expected.items()


@pytest.mark.slow
def test_a_default_that_is_given_by_name_counts(train, folder, capfd):
    train(**OWN)
    before = settings(folder)
    main(f"train --run-dir {folder} --keep-checkpoints=3 --fused --save-steps None --steps 1408".split())
    del before["save_steps"]
    assert settings(folder) == before | {"keep_checkpoints": 3, "fused": True, "steps": 1408}
    assert len(list(folder.glob("checkpoints/step-*"))) == 3
    with pytest.raises(SystemExit):
        main(f"train --run-dir {folder} --task pointnav --seed 0".split())
    assert "is now pointnav; --seed was 5 and is now 0" in capfd.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("minutes", [1e-9, 0.002])
def test_minutes_on_a_resume_pause_the_run_and_keep_its_budget(train, folder, minutes):
    train(**OWN)
    rewrite(folder, lambda content: (content["config"].update(steps=10**9), content.update(seconds=0.01)))
    result = hogwild.train(run_dir=folder, minutes=minutes, save_steps=None)
    assert result["status"] == read_status(folder).state == "paused"
    assert (result["env_steps"] > 1280) == (minutes > 1e-9) and result["seconds"] >= 60 * minutes
    assert settings(folder)["steps"] == 10**9 and "minutes" not in settings(folder)
    assert hogwild.train(run_dir=folder, steps=result["env_steps"] + 1)["env_steps"] > result["env_steps"]


@pytest.mark.slow
def test_a_limit_that_has_been_reached_gives_way_to_one_of_the_other_kind(train, folder):
    first = train(**OWN | {"save_steps": None})
    by_time = hogwild.train(run_dir=folder, minutes=(first["seconds"] + 0.05) / 60)
    assert by_time["status"] == "finished" and by_time["env_steps"] > 1280
    assert hogwild.train(run_dir=folder)["env_steps"] == by_time["env_steps"]
    steps = by_time["env_steps"] + 256
    assert hogwild.train(run_dir=folder, steps=steps)["env_steps"] >= steps


@pytest.fixture
def maps(tmp_path, folder):
    """The scenes of a run in `folder`, which have since been moved here."""
    (tmp_path / "before").mkdir()
    for name in ("map.yaml", "map.png"):
        shutil.copy(SAMPLES / name, tmp_path / "before")
    hogwild.train(scenes=tmp_path / "before", run_dir=folder, **NAVIGATION)
    return (tmp_path / "before").rename(tmp_path / "after")


@pytest.mark.slow
@pytest.mark.parametrize("with_config", [False, True])
def test_scenes_that_have_moved_are_known_by_their_content(maps, folder, with_config):
    with pytest.raises(hogwild.InputError, match=r"--scenes is no longer at .*before"):
        hogwild.train(run_dir=folder, steps=64)
    config = folder / "config.toml" if with_config else None
    result = hogwild.train(config, run_dir=folder, scenes=maps, steps=64)
    assert (result["resumed_from_step"], result["env_steps"]) == (32, 64)
    assert settings(folder)["scenes"] == settings(folder)["eval_scenes"] == str(maps)


@pytest.mark.slow
def test_other_scenes_are_refused_even_if_only_a_maps_image_differs(maps, folder):
    image = bytearray((maps / "map.png").read_bytes())
    image[-1] ^= 1
    (maps / "map.png").write_bytes(image)
    with pytest.raises(hogwild.InputError, match=r"--scenes was .*before and is now .*after"):
        hogwild.train(run_dir=folder, scenes=maps, steps=64)


@pytest.mark.slow
def test_a_run_without_digests_takes_the_users_word(maps, folder, caplog):
    rewrite(folder, lambda content: content.pop("inputs"))
    assert hogwild.train(run_dir=folder, scenes=maps, steps=64)["resumed_from_step"] == 32
    assert "taken to be the same" in caplog.text


def test_a_digest_ignores_names_and_samples_a_large_set(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "MOST_BYTES", 4 * contents.BLOCK_BYTES)
    one, other = tmp_path / "one", tmp_path / "other"
    one.write_bytes(large := bytes(range(256)) * 4096)
    other.write_bytes(large)
    assert contents.content_digest([one]) == contents.content_digest([other])
    for changed in (large + b"\0", large[: len(large) // 2] + bytes(len(large) // 2)):
        other.write_bytes(changed)
        assert contents.content_digest([one]) != contents.content_digest([other])
