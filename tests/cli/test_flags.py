"""Flags, the help, and --print-config."""

import subprocess
import sys
import tomllib

import pytest

import hogwild
from hogwild import InputError, TrainConfig
from hogwild.cli import train
from hogwild.cli.eval import read_eval_flags
from hogwild.cli.flags import parse_values
from hogwild.config.resolve import resolve
from hogwild.config.values import to_toml
from hogwild_envs.settings import flag


def parsed(words):
    return TrainConfig.of(parse_values(TrainConfig.fields().values(), words.split(), "test")).values


@pytest.fixture
def printed(capfd, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")

    def run(*words):
        train.main([str(word) for word in words])
        return capfd.readouterr().out

    return run


@pytest.mark.parametrize(
    ("words", "name", "value"),
    [
        ("--steps=2.5e6", "steps", 2_500_000),
        ("--save_steps 20M", "save_steps", 20_000_000),
        ("--replay.capacity 1.5k", "replay.capacity", 1500),
        ("--scenes 1e3", "scenes", "1e3"),
        ("--steps 5 --steps None", "steps", None),
        ("--dqn.return-range -1e3 10", "dqn.return_range", (-1000.0, 10.0)),
        ("--sensors lidar scan --seed 1", "sensors", ("scan", "lidar")),
        ("", "sim.sliding", None),
        ("--sim.sliding", "sim.sliding", True),
        ("--sim.no-sliding --seed 1", "sim.sliding", False),
        ("--sim.sliding False", "sim.sliding", False),
        ("--no-fused", "fused", False),
    ],
)
def test_a_flag_gives_its_value(words, name, value):
    assert parsed(words).get(name) == value


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--stpes 5", "no flag --stpes. Did you mean '--steps'"),
        ("--step 5", "no flag --step"),
        ("--steps", "expected one argument"),
        ("--steps many", "--steps is 'many'; set it to a whole number"),
        ("--steps 1.5", "whole number"),
        ("--seed 1 2", "'2' follows no flag"),
        ("--optimizer.kind lion", "one of adam, adamax"),
    ],
)
def test_a_bad_flag_is_named(words, message):
    with pytest.raises(InputError, match=message):
        parsed(words)


def test_the_help_fits_a_screen_and_has_the_chosen_runs_defaults(printed):
    text = printed("--help")
    assert len(text.splitlines()) <= 32 and "None" not in text
    assert "--steps 12M" in text and "--lr 0.004" in text and "--sensors scan" in text
    text = printed("--task", "CartPole-v1", "--help", "--algo", "ppo")
    assert "--steps 500k" in text and "--lr 0.0025" in text and "--scenes  " not in text
    assert "--ppo.epochs 8" in printed("--task", "CartPole-v1", "--algo", "ppo", "--help", "ppo")


def test_every_flag_is_in_the_help_on_request(printed):
    sections = {name.partition(".")[0] for name in TrainConfig.fields() if "." in name}
    words = {word for topic in ("run", *sections) for word in printed("--help", topic).split()}
    assert words >= set(map(flag, TrainConfig.fields()))
    assert "--optimizer.kind soap" in printed("-h", "all")


@pytest.mark.slow
def test_the_help_loads_no_heavy_package():
    code = (
        "import sys; from hogwild.cli.main import main; main(['train', '--help']);"
        "sys.exit(' '.join({'torch', 'numba'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_help_marks_what_would_be_refused_and_serves_any_task(printed):
    text = " ".join(printed("--help", "sim").split())
    assert "--sim.max-steps 500" in text and "It has no effect without --sensors depth" in text
    assert "--steps 1M" in printed("--task", "none", "--help")


@pytest.mark.parametrize(
    "words",
    ["--task pointnva", "--model nope", "--algo dqn --model gru", "--task CartPole-v1 --backend habitat"],
)
def test_print_config_refuses_what_training_would(printed, words):
    with pytest.raises(InputError):
        printed(*words.split(), "--print-config")


def test_print_config_trains_nothing_and_reads_back(printed, tmp_path):
    text = printed("--task", "explore", "--ppo.clip", "0.1", "--run-dir", tmp_path / "run", "--print-config")
    values = tomllib.loads(text)
    assert (values["algo"], values["steps"], values["ppo"]["clip"]) == ("ppo", 8_000_000, 0.1)
    assert "a3c" not in values and not (tmp_path / "run").exists()
    (tmp_path / "mine.toml").write_text(text)
    assert printed("--config", tmp_path / "mine.toml", "--print-config") == text


@pytest.mark.slow
def test_print_config_shows_what_a_resume_would_use(printed, tmp_path):
    hogwild.train(task="CartPole-v1", steps=64, lr=0.01, num_processes=0, mode="train", run_dir=tmp_path)
    stored = (tmp_path / "config.toml").read_text()
    assert printed("--run-dir", tmp_path, "--print-config") == stored
    values = tomllib.loads(printed("--run-dir", tmp_path, "--steps", "1k", "--print-config"))
    assert (values["lr"], values["steps"]) == (0.01, 1000)
    assert (tmp_path / "config.toml").read_text() == stored
    assert "--lr 0.01" in printed("--run-dir", tmp_path, "--help")


def test_eval_changes_only_the_settings_that_are_named(tmp_path):
    (tmp_path / "eval.toml").write_text("[sim]\nturn_deg = 15")
    _, config = read_eval_flags(
        ["--config", str(tmp_path / "eval.toml"), "--sim.no-sliding", "--sim.radius-m", "0.1"]
    )
    assert config.plain()["sim"] == {"turn_deg": 15, "sliding": False, "radius_m": 0.1}


def test_eval_says_what_to_give_in_place_of_a_runs_config(tmp_path):
    for text in (to_toml(resolve({}).plain()), "lr = 0.1"):
        (tmp_path / "config.toml").write_text(text)
        with pytest.raises(InputError, match=r"for training.*--checkpoint"):
            read_eval_flags(["--config", str(tmp_path / "config.toml")])
