"""ROS 1 and ROS 2 behind the same few calls. Every callback runs in the thread that calls `spin`."""

from __future__ import annotations

import importlib
import queue
import threading
from contextlib import suppress
from typing import Any, Callable, Protocol

Callback = Callable[[Any], object]
NAME = "hogwild_driver"
SENSOR, RELIABLE, LATCHED = "sensor", "reliable", "latched"  # qualities of service
DEPTH = 100  # of a queue that must lose nothing


def message_type(name: str) -> Any:
    package, kind = name.split("/")
    return getattr(importlib.import_module(f"{package}.msg"), kind)


class Client(Protocol):
    goal_topics: tuple[str, ...]  # with the one that RViz publishes on
    stopping: threading.Event

    def subscribe(self, topic: str, kind: str, callback: Callback, quality: str) -> None: ...

    def publisher(self, topic: str, kind: str, quality: str) -> Callback: ...

    def now(self) -> Any:
        """As a header's stamp. It is the simulator's time under use_sim_time."""

    def seconds(self, stamp: Any) -> float: ...

    def log(self, text: str, is_warning: bool) -> None: ...

    def spin(self, wait_s: float) -> None: ...

    def close(self) -> None: ...


class Ros1:
    goal_topics: tuple[str, ...] = "goal_pose", "move_base_simple/goal"

    def __init__(self, arguments: list[str]) -> None:
        self._rospy = rospy = importlib.import_module("rospy")
        self._received: queue.SimpleQueue[tuple[Callback, Any]] = queue.SimpleQueue()
        self.stopping, self._closed = threading.Event(), threading.Event()
        rospy.init_node(NAME, argv=arguments, disable_signals=True)
        rospy.on_shutdown(self._wait_for_halt)

    def _wait_for_halt(self) -> None:
        """After `rosnode kill`, nothing can be published once this returns."""
        self.stopping.set()
        self._closed.wait(2.0)

    def subscribe(self, topic: str, kind: str, callback: Callback, quality: str) -> None:
        self._rospy.Subscriber(
            topic,
            message_type(kind),
            lambda message: self._received.put((callback, message)),
            queue_size=1 if quality == SENSOR else DEPTH,
            buff_size=1 << 20,  # in a smaller one, old scans would queue up
            tcp_nodelay=True,
        )

    def publisher(self, topic: str, kind: str, quality: str) -> Callback:
        options = {"queue_size": 10, "latch": quality == LATCHED, "tcp_nodelay": True}
        return self._rospy.Publisher(topic, message_type(kind), **options).publish

    def now(self) -> Any:
        return self._rospy.Time.now()

    def seconds(self, stamp: Any) -> float:
        return stamp.to_sec()

    def log(self, text: str, is_warning: bool) -> None:
        (self._rospy.logwarn if is_warning else self._rospy.loginfo)(text)

    def spin(self, wait_s: float) -> None:
        with suppress(queue.Empty):
            callback, message = self._received.get(timeout=wait_s)
            callback(message)

    def close(self) -> None:
        self._closed.set()
        self._rospy.signal_shutdown("halted")


class Ros2:
    goal_topics: tuple[str, ...] = ("goal_pose",)

    def __init__(self, arguments: list[str]) -> None:
        self._rclpy, self._qos = importlib.import_module("rclpy"), importlib.import_module("rclpy.qos")
        self.stopping = threading.Event()
        self._rclpy.init(args=arguments)
        self._node, self._executor = self._rclpy.create_node(NAME), self._rclpy.get_global_executor()
        self._executor.add_node(self._node)

    def subscribe(self, topic: str, kind: str, callback: Callback, quality: str) -> None:
        profile = self._profile(quality, 1 if quality == SENSOR else DEPTH)
        self._node.create_subscription(message_type(kind), topic.replace("~", "~/"), callback, profile)

    def publisher(self, topic: str, kind: str, quality: str) -> Callback:
        profile = self._profile(quality, 1)
        return self._node.create_publisher(message_type(kind), topic.replace("~", "~/"), profile).publish

    def _profile(self, quality: str, depth: int) -> Any:
        """Best effort is what sensors use, and it hears a reliable one too."""
        options = {
            SENSOR: {"reliability": self._qos.ReliabilityPolicy.BEST_EFFORT},
            LATCHED: {"durability": self._qos.DurabilityPolicy.TRANSIENT_LOCAL},
        }
        return self._qos.QoSProfile(depth=depth, **options.get(quality, {}))

    def now(self) -> Any:
        return self._node.get_clock().now().to_msg()

    def seconds(self, stamp: Any) -> float:
        return stamp.sec + 1e-9 * stamp.nanosec

    def log(self, text: str, is_warning: bool) -> None:
        if is_warning:  # rclpy ties a severity to each line that logs
            self._node.get_logger().warning(text)
        else:
            self._node.get_logger().info(text)

    def spin(self, wait_s: float) -> None:
        self._executor.spin_once(timeout_sec=wait_s)

    def close(self) -> None:
        self._node.destroy_node()
        self._rclpy.shutdown()
