"""What `hogwild export` writes for a robot."""

import ast
import json
import os
import shutil
import subprocess
import sys

import pytest

import hogwild
from envs.plans import box, room
from envs.robots import profile, trips
from hogwild.export import robot_folder
from hogwild.export.robot_folder import SOURCE
from hogwild_driver.driver import Driver
from hogwild_envs.errors import InputError
from onboard.driving import play

REPLAY = """
import json, sys, types
sys.path.insert(0, sys.argv[1])
import ros_node
from driver import Driver
driver = Driver(sys.argv[1])
calls = json.load(sys.stdin)
commands = [driver.command(types.SimpleNamespace(**scan), *others) for scan, *others in calls]
files = [module.__file__ for name, module in sys.modules.items() if name.startswith("hogwild")]
print(json.dumps([commands, files, sys.version_info[:2]]))
"""


def export(out):
    return hogwild.export_policy("pretrained", out, robot="turtlebot3")


def test_the_sources_are_copied_as_they_are_and_import_little(folder):
    files = sorted(folder("turtlebot3").rglob("*.py"))
    assert {file.name for file in files if file.parent == folder("turtlebot3")} == {
        "driver.py",
        "ros_node.py",
    }
    assert {file.name: file.read_bytes() for file in files} == {
        f.name: f.read_bytes() for f in SOURCE.glob("*.py")
    }
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text(), feature_version=(3, 8)))]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    packages = {name.partition(".")[0] for name in names} - sys.stdlib_module_names
    assert packages == {"numpy", "onnxruntime", "driver", "hogwild_driver"}


@pytest.mark.slow
@pytest.mark.parametrize("python", ["this", "3.8"])
def test_the_folder_alone_gives_the_same_commands(folder, driver, python, tmp_path):
    program = sys.executable if python == "this" else os.environ.get("HOGWILD_PYTHON38")
    if not program:
        pytest.skip("HOGWILD_PYTHON38 does not name a Python 3.8 that has onnxruntime")
    own, calls, commands = driver("jackal"), [], []

    def command(scan, goal, velocity):
        calls.append([vars(scan) | {"ranges": scan.ranges.tolist()}, goal.tolist(), velocity])
        commands.append(own.command(scan, goal, velocity))
        return commands[-1]

    robot = profile("jackal", ideal=False)
    play(trips(room(objects=[box(4, 3)]), (1, 1), 2.0, (7, 5), robot, world={"people": 2}), command)
    copy = shutil.copytree(folder("jackal"), tmp_path / "on the robot")
    done = subprocess.run(
        [program, "-I", "-W", "error::RuntimeWarning", "-c", REPLAY, copy],
        input=json.dumps(calls),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    replayed, files, version = json.loads(done.stdout)
    assert len(commands) > 20 and replayed == [pytest.approx(command) for command in commands]
    assert all(file.startswith(str(copy)) for file in files)
    assert python == "this" or version == [3, 8]


@pytest.mark.parametrize("name", ["driver.py", "hogwild_driver/guard.py"])
def test_a_file_that_the_user_has_edited_is_not_replaced(folder, tmp_path, name):
    copy = shutil.copytree(folder("jackal"), tmp_path / "robot")
    (copy / name).write_text(mine := (copy / name).read_text() + "# mine\n")
    with pytest.raises(InputError, match="is left as it is"):
        export(copy)
    assert (copy / name).read_text() == mine
    assert (copy / "policy.onnx").read_bytes() == (folder("jackal") / "policy.onnx").read_bytes()


def test_an_earlier_versions_files_are_replaced(tmp_path, monkeypatch):
    earlier = shutil.copytree(SOURCE, tmp_path / "earlier" / SOURCE.name)
    (earlier / "driver.py").write_text("# an earlier version\n")
    with monkeypatch.context() as patch:
        patch.setattr(robot_folder, "SOURCE", earlier)
        export(tmp_path / "robot")
        with pytest.raises(InputError, match="one of the inputs"):
            export(earlier.parent)
    export(tmp_path / "robot")
    assert (tmp_path / "robot/driver.py").read_bytes() == (SOURCE / "driver.py").read_bytes()


def test_by_default_the_folder_is_one_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export(None)
    export("alone/policy.onnx")
    export("v1.2")
    assert (tmp_path / "robot/driver.py").is_file() and len(list(tmp_path.iterdir())) == 3
    assert sorted(file.name for file in (tmp_path / "alone").iterdir()) == ["policy.json", "policy.onnx"]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (
            "policy.json",
            lambda text: text.replace(b'"yaw_deg": 0.0', b'"yaw_deg": 90'),
            "export again with --robot",
        ),
        ("policy.json", lambda text: text[:900], "damaged"),
        ("policy.onnx", lambda content: content[:9000], "damaged"),
    ],
)
def test_a_folder_that_has_been_changed_is_refused(folder, tmp_path, name, change, message):
    copy = shutil.copytree(folder("turtlebot3"), tmp_path / "robot")
    (copy / name).write_bytes(change((copy / name).read_bytes()))
    with pytest.raises(ValueError, match=message):
        Driver(copy)


def test_a_description_that_an_editor_has_saved_again_is_read(folder, tmp_path):
    copy = shutil.copytree(folder("turtlebot3"), tmp_path / "robot")
    (copy / "policy.json").write_text((copy / "policy.json").read_text(), "utf-8-sig", newline="\r\n")
    assert Driver(copy).period_s == 0.2


def test_other_policies_get_no_driver(opinionated, tmp_path):
    hogwild.export_policy(opinionated(task="CartPole-v1"), tmp_path)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["policy.json", "policy.onnx"]
    with pytest.raises(ValueError, match="not a robot's"):
        Driver(tmp_path)
