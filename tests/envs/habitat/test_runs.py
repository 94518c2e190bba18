"""--backend habitat in whole runs, with real processes."""

import json
import shutil
import struct
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

import hogwild
from envs.plans import room
from hogwild.cli import doctor
from hogwild.tasks.navigation.config import HabitatConfig
from hogwild.tasks.navigation.habitat import HabitatTaskBackend, _check_machine
from hogwild_envs.errors import InputError
from hogwild_envs.habitat import install, simulators
from hogwild_envs.habitat.install import CPU, device_for, gpu_count, import_habitat
from hogwild_envs.habitat.native_scenes import find_native_scenes
from hogwild_envs.habitat.splits import pending_episodes
from hogwild_envs.scenes.episodes import Episode, write_episodes
from hogwild_envs.scenes.mesh_export import write_glb

SMALL = {"num_processes": 1, "envs_per_worker": 4, "a3c": {"rollout_steps": 8}, "hang_seconds": 200}


@pytest.fixture
def without_habitat(monkeypatch):
    monkeypatch.setitem(sys.modules, "habitat_sim", None)
    import_habitat.cache_clear()
    _check_machine.cache_clear()


@pytest.mark.slow
def test_without_habitat_sim_the_flag_says_how_to_install_it(without_habitat, tmp_path):
    with pytest.raises(InputError, match=r"needs habitat-sim 0\.3\.4.*github.com/facebookresearch"):
        hogwild.evaluate(policy="random", backend="habitat", num_processes=0)
    with pytest.raises(InputError, match="needs habitat-sim"):
        hogwild.train(backend="habitat", num_processes=0, run_dir=tmp_path / "run")
    assert hogwild.evaluate(policy="random", episodes=1, num_processes=0)["episodes"] == 1


def test_the_doctor_names_the_supported_version(without_habitat):
    finding = doctor._habitat()
    assert finding.level == doctor.OK and "not installed" in finding.facts and "0.3.4" in finding.facts


@pytest.mark.slow
@pytest.mark.habitat
def test_the_doctor_explains_a_machine_that_cannot_render(monkeypatch):
    assert doctor._habitat().level == doctor.OK
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", "/no/such/driver.json")
    finding = doctor._habitat()
    assert finding.level == doctor.WARNING and "cannot render here" in finding.cure and "EGL" in finding.cure


@pytest.fixture
def built_for_glx(monkeypatch):
    """Stands in for a build that aborts on any device but 0, and without a display."""
    habitat = MagicMock()
    monkeypatch.setattr(install, "import_magnum", lambda: SimpleNamespace(TARGET_EGL=False))
    monkeypatch.setattr(simulators, "import_habitat", lambda: habitat)
    monkeypatch.setattr(simulators, "_context_holders", [])
    return habitat


@pytest.mark.parametrize("device", [CPU, 1])
def test_a_build_that_is_not_headless_renders_on_its_display(built_for_glx, monkeypatch, device):
    monkeypatch.setenv("DISPLAY", ":99")  # nothing connects to it
    simulators.hold_context(device)
    assert built_for_glx.Configuration.call_args.args[0].gpu_device_id == 0


@pytest.mark.parametrize("start", [simulators.hold_context, simulators.check_rendering])
def test_without_a_display_it_is_told_to_get_one_or_build_again(built_for_glx, monkeypatch, start):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(InputError, match=r"not headless.*xvfb-run.*HABITAT_BUILD_GUI_VIEWERS=OFF"):
        start(CPU)
    assert not built_for_glx.Simulator.called


@pytest.mark.slow
@pytest.mark.habitat
def test_pillows_own_libxcb_does_not_displace_the_one_that_glx_uses():
    code = (
        "from hogwild_envs.habitat.install import import_habitat; import_habitat(); import ctypes; "
        "found = [getattr(ctypes.CDLL(name), 'xcb_connect', None) for name in (None, 'libxcb.so.1')]; "
        "assert len({ctypes.cast(one, ctypes.c_void_p).value for one in found if one}) == 1"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "CartPole-v1", "backend": "habitat"}, "not CartPole-v1"),
        ({"habitat": {"train_episodes": "train.json.gz"}}, "without --backend habitat"),
        ({"backend": "habitat", "sim": {"control": "velocity"}, "algo": "ppo"}, "takes steps"),
    ],
)
def test_settings_that_do_not_go_together(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        hogwild.train(num_processes=0, run_dir=tmp_path / "run", **settings)


@pytest.mark.parametrize(("visible", "count"), [(None, 3), ("", 0), ("2,0", 2), ("-1", 0), ("GPU-a,-1,2", 1)])
def test_workers_take_the_visible_gpus_in_turn(tmp_path, monkeypatch, visible, count):
    for name in ("nvidia0", "nvidia1", "nvidia2", "nvidiactl", "nvidia-uvm"):
        (tmp_path / name).touch()
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpu_count(tmp_path) == count
    assert [device_for(worker, count) for worker in range(4)] == (list(range(count)) * 4 or [CPU] * 4)[:4]


def test_a_folder_gives_its_meshes_and_each_batch_is_in_one(tmp_path):
    for name in ("00800-a/a.basis.glb", "00800-a/a.semantic.glb", "b.glb", "b.navmesh", ".hidden/c.glb"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    library = find_native_scenes(tmp_path)
    assert sorted(map(library.name, range(len(library)))) == ["a", "b"]
    batches = HabitatTaskBackend(HabitatConfig(), None).batches(pending_episodes(library, 301), 128)
    assert batches == [range(128), range(128, 151), range(151, 279), range(279, 301)]
    assert find_native_scenes("generated:val") is find_native_scenes(tmp_path / "b.navmesh") is None


@pytest.mark.slow
@pytest.mark.habitat
def test_a_built_in_run_resumes_on_habitat_and_is_tuned_on_its_episodes(tmp_path):
    pytest.importorskip("trimesh")
    write_glb(room(), tmp_path / "room.glb")
    write_episodes(episodes := tmp_path / "train.json.gz", [Episode("0", "room", (1, 1), 0.0, (4, 5))])
    scenes = str(tmp_path / "room.glb")
    shared = SMALL | {"num_processes": 0, "run_dir": tmp_path / "run", "scenes": scenes, "mode": "train"}
    before = hogwild.train(**shared, steps=64)
    after = hogwild.train(**shared, steps=160, backend="habitat")
    assert after["resumed_from_step"] == before["env_steps"] and after["env_steps"] >= 160

    files = {"train_episodes": episodes, "val_episodes": episodes}
    tuning = {"run_dir": tmp_path / "tuned", "mode": "train+eval", "eval_scenes": scenes, "habitat": files}
    scores = hogwild.train(**shared | tuning, steps=32, backend="habitat", checkpoint=tmp_path / "run")[
        "eval"
    ]
    assert scores["episodes"] == 1


@pytest.mark.slow
@pytest.mark.habitat
def test_a_scene_that_crashes_habitat_sim_is_set_aside(tmp_path, caplog):
    pytest.importorskip("trimesh")
    write_glb(room(), tmp_path / "good.glb")
    shutil.copy(tmp_path / "good.glb", tmp_path / "bad.glb")
    # A navmesh whose one tile is zeros, as after a bad copy. habitat-sim reads a null pointer for it.
    header = struct.pack("<4s2i5f2iIi", b"TESM", 1, 1, 0, 0, 0, 1, 1, 1, 1, 1, 256)
    (tmp_path / "bad.navmesh").write_bytes(header + bytes(256))
    scenes = {"scenes": str(tmp_path), "eval_scenes": str(tmp_path), "eval_episodes": 2, "eval_seconds": 1000}
    summary = hogwild.train(
        **SMALL, **scenes, backend="habitat", steps=96, sim={"max_steps": 20}, run_dir=tmp_path / "run"
    )
    assert summary["worker_restarts"] == 2 and "Setting aside scene bad" in caplog.text
    assert caplog.text.count("worker 0 was killed by SIGSEGV in scene bad") == 2
    assert summary["eval"]["episodes"] == 1 and summary["eval"]["invalid_episodes"] == {"scene unusable": 1}
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["env_steps"] >= 96
