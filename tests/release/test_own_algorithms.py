import math

import pytest

import hogwild
from hogwild.report.page import write_report
from release import plugins

OWN = "release.plugins:"
CLIMB = {"task": "none", "algo": f"{OWN}climb", "model": f"{OWN}Level", "num_processes": 0, "steps": 50}
CLIMB |= {"lr": 0.5, "optimizer": {"kind": "sgd", "schedule": "constant"}}


def test_each_yield_is_one_update_also_after_a_resume(tmp_path):
    assert hogwild.train(CLIMB, run_dir=tmp_path)["updates"] == 5
    assert hogwild.load_model(tmp_path).height.item() == 2.5
    assert hogwild.train(CLIMB, run_dir=tmp_path, steps=80)["resumed_from_step"] == 50
    assert hogwild.load_model(tmp_path).height.item() == 4
    assert write_report([tmp_path]).exists()
    for needs_a_task in (hogwild.load_policy, hogwild.export_policy, hogwild.evaluate):
        with pytest.raises(hogwild.InputError, match="load_model"):
            needs_a_task(tmp_path)


def test_a_rollout_bootstraps_from_the_final_observation(tmp_path):
    settings = {"task": f"{OWN}Ticks-v0", "algo": f"{OWN}look", "model": f"{OWN}TickValue", "mode": "train"}
    hogwild.train(settings, run_dir=tmp_path, num_processes=0, envs_per_worker=1, steps=3)
    (rollout,) = plugins.SEEN
    assert rollout.truncated.flatten().tolist() == [False, True, False]
    assert rollout.values.flatten().tolist() == [0, 10, 0]
    assert rollout.next_values.flatten().tolist() == [10, 20, 10]
    assert rollout.advantages(0.5, 1).flatten().tolist() == [6.5, 1, 6]
    assert rollout.log_probs.flatten().tolist() == pytest.approx([math.log(0.5)] * 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algo": f"{OWN}plain"}, "no generator function called 'plain'"),
        ({"algo": "os:system"}, "no generator function"),
        ({"algo": "a3c"}, "--model module:Class by your --algo module:function"),
        ({"model": f"{OWN}Wide"}, r"Wide\(\) must build it"),
        ({"scenes": "generated:val"}, "no effect without a navigation task"),
    ],
)
def test_bad_input_is_refused_before_a_run_is_made(changes, message, tmp_path):
    with pytest.raises(hogwild.InputError, match=message):
        hogwild.train(CLIMB | changes, run_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [("stop", "Loop without end"), ("yield_loss", "yield the steps"), ("look", "no environment to play")],
)
def test_a_slip_in_the_function_is_explained(name, message, tmp_path):
    with pytest.raises(hogwild.InputError, match=message):
        hogwild.train(CLIMB, algo=OWN + name, run_dir=tmp_path)
