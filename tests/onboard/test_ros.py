"""ros_node.py in closed loop with our simulator, through real ROS on loopback, on the simulator's clock."""

import json
import os
import queue
import signal
import socket
import subprocess
import sys
import sysconfig
import threading
import time
import xmlrpc.client
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from envs.plans import box, room
from envs.robots import profile, trips
from onboard import messages
from onboard.messages import ODOM

pytestmark = pytest.mark.slow

DEBIAN = Path("/usr/lib/python3/dist-packages")
STATUS, PATIENCE_S = "/hogwild_driver/status", 60
HALT = [0, 0]


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Rig:
    def __init__(self, version, folder, tmp_path):
        self.version, self._folder, self._children = version, folder, ExitStack()
        self._env = os.environ | {"ROS_HOME": str(tmp_path), "ROS_LOG_DIR": str(tmp_path)}
        if version == "2":
            if not (python := os.environ.get("HOGWILD_ROS2_PYTHON")):
                pytest.skip("HOGWILD_ROS2_PYTHON does not name a Python that has rclpy and onnxruntime")
            self._python = python
            self._env |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_LOCALHOST_ONLY": "1"}
            self._env["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 100)
        elif not (DEBIAN / "rosmaster").is_dir():
            pytest.skip("Debian's ROS 1 packages are not installed; .ci/run lists them")
        self.run = trips(
            room(objects=[box(3, 2)]), (1, 1), 2.0, (7.5, 5.5), profile("turtlebot4", ideal=False)
        )
        self._published = queue.SimpleQueue()
        self.now_s, self.statuses, self.commands = 100.0, [], queue.SimpleQueue()

    def _start(self, *command, **options):
        child = self._children.enter_context(subprocess.Popen(command, env=self._env, text=True, **options))
        self._children.callback(child.kill)
        return child

    def _start_master(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self._python, self.master = sys.executable, xmlrpc.client.ServerProxy(f"http://127.0.0.1:{port}")
        self._env |= {
            "ROS_MASTER_URI": f"http://127.0.0.1:{port}",
            "ROS_IP": "127.0.0.1",
            "ROS_HOSTNAME": "127.0.0.1",
        }
        self._env["PYTHONPATH"] = f"{sysconfig.get_path('purelib')}:{DEBIAN}"
        self._start("/usr/bin/rosmaster", "--core", "-p", str(port))
        wait_for(lambda: is_listening(port))
        self.master.setParam("/test", "/use_sim_time", True)

    def start(self, *flags):
        if self.version == "1":
            self._start_master()
            flags = *flags, "cmd_vel:=/wheels"
        else:
            flags = *flags, "--ros-args", "-p", "use_sim_time:=true", "-r", "cmd_vel:=/wheels"
        self.node = self._start(self._python, self._folder / "ros_node.py", *flags)
        bridge = Path(__file__).with_name("ros_bridge.py")
        self._bridge = self._start(
            self._python, bridge, self.version, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        threading.Thread(target=self._listen, daemon=True).start()
        self._tell("subscribe", "/wheels", f"geometry_msgs/Twist{'Stamped' * ('--stamped' in flags)}")
        self._tell("subscribe", STATUS, "std_msgs/String")
        wait_for(lambda: self.statuses == ["idle"])

    def close(self):
        self._children.close()

    def _listen(self):
        for line in self._bridge.stdout:
            if line.startswith('["'):
                topic, heard = json.loads(line)
                takers = {STATUS: self.statuses.append, "published": self._published.put}
                takers.get(topic, self.commands.put)(heard)

    def _tell(self, *words):
        print(json.dumps(words), file=self._bridge.stdin, flush=True)

    def publish(self, topic, kind, fields):
        self._tell("publish", topic, kind, fields)
        self._published.get(timeout=PATIENCE_S)

    def step(self, *, scans=True, answered=True):
        """One period. Returns the last command that came, if any did; topics can overtake one another."""
        self.now_s += 0.2
        self.publish("/clock", "rosgraph_msgs/Clock", {"clock": self.now_s})
        self.publish("/odom", "nav_msgs/Odometry", messages.odom(self.run, self.now_s))
        time.sleep(0.01)
        if scans:
            self.publish("/scan", "sensor_msgs/LaserScan", messages.scan(self.run, self.now_s))
        command = None
        with suppress(queue.Empty):
            command = self.commands.get(timeout=2 * answered)
            while True:
                command = self.commands.get_nowait()
        self.run.step([command or HALT])
        return command

    def set_off(self, topic, kind, fields):
        self.step(answered=False)
        self.publish(topic, kind, fields)
        while self.statuses[-1] == "idle":
            assert not self.run.done.any()
            self.step(answered=False)
            time.sleep(0.2)

    def drive_to(self, place):
        while self.statuses[-1] != "arrived":
            assert not self.run.done.any() and not self.statuses[-1].startswith("refused")
            self.step()
        assert abs(self.run.poses()[0, :2] @ (1, 1j) - place) < 0.25


@pytest.fixture(params=["1", "2"], ids="ROS {}".format)
def rig(request, folder, tmp_path):
    with closing(Rig(request.param, folder("turtlebot4"), tmp_path)) as made:
        yield made


def test_it_reaches_a_goal_and_halts_while_there_are_no_scans(rig):
    rig.start()
    rig.set_off("/goal_pose", "geometry_msgs/PoseStamped", messages.goal("odom", ODOM.to_frame(5 + 3j)))
    assert len([step for step in range(20) if any(rig.step() or HALT)]) > 5
    commands = [rig.step(scans=False) for _ in range(6)]
    assert [command for command in commands if command][-1] == HALT
    assert any(status.startswith("no scan") for status in rig.statuses)
    rig.drive_to(5 + 3j)


def test_it_follows_a_path_with_stamped_commands(rig):
    rig.start("--stamped")
    corners = [ODOM.to_frame(place) for place in (1 + 1j, 1 + 4j, 5 + 4j, 5 + 1j)]
    rig.set_off("/path", "nav_msgs/Path", messages.path("odom", corners))
    while rig.run.poses()[0, 1] < 3.5:  # which is far off the straight way
        assert rig.statuses[-1] != "arrived" and not rig.run.done.any()
        rig.step()
    rig.drive_to(5 + 1j)


def test_a_goal_in_another_frame_needs_tf(rig):
    rig.start()
    rig.set_off("/goal_pose", "geometry_msgs/PoseStamped", messages.goal("map", 2 + 4j))
    assert rig.statuses[-1].startswith("refused: tf has no transform from 'map'")
    assert rig.run.poses()[0, :2].tolist() == [1, 1]
    if rig.version == "1":  # the ROS 2 that we can test has no tf messages
        rig.publish("/tf_static", "tf2_msgs/TFMessage", messages.tf("map", "odom", ODOM))
        rig.statuses.append("idle")
        rig.set_off("/move_base_simple/goal", "geometry_msgs/PoseStamped", messages.goal("map", 2 + 4j))
        rig.drive_to(2 + 4j)


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "rosnode kill"])
def test_it_halts_as_it_exits(rig, ending):
    if (rig.version, ending) == ("2", "rosnode kill"):
        pytest.skip("ROS 2 has no such command")
    rig.start()
    rig.set_off("/goal_pose", "geometry_msgs/PoseStamped", messages.goal("base_link", 3))
    assert any(any(rig.step() or HALT) for _ in range(10))
    time.sleep(0.5)
    while not rig.commands.empty():
        rig.commands.get()
    if ending == "rosnode kill":
        with suppress(ConnectionError):  # it may be gone before it answers
            xmlrpc.client.ServerProxy(rig.master.lookupNode("/test", "/hogwild_driver")[2]).shutdown(
                "/test", ""
            )
    else:
        rig.node.send_signal(getattr(signal, ending))
    assert rig.node.wait(PATIENCE_S) == 0
    wait_for(lambda: rig.commands.get(timeout=PATIENCE_S) == HALT)


def test_without_ros_it_says_so(folder):
    done = subprocess.run(
        [sys.executable, folder("turtlebot4") / "ros_node.py"], capture_output=True, text=True
    )
    assert done.returncode == 1 and "Source the setup.bash" in done.stderr
