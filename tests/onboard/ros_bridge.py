"""A plain ROS 1 or ROS 2 node, which a test works through lines of JSON. It shares no code with ours.

A line in is ["publish", topic, type, fields] or ["subscribe", topic, type]. A line out is [topic, fields].
"""

import importlib
import json
import sys
import threading

IS_ROS2 = sys.argv[1] == "2"
STICKY = "/tf_static", "/hogwild_driver/status"
writing = threading.Lock()


def kind(name):
    package, message = name.split("/")
    return getattr(importlib.import_module(f"{package}.msg"), message)


def fill(message, fields):
    for name, value in fields.items():
        if name in ("stamp", "clock"):
            for part, number in zip(
                ("sec", "nanosec") if IS_ROS2 else ("secs", "nsecs"),
                divmod(round(value * 1e9), 10**9),
                strict=True,
            ):
                setattr(getattr(message, name), part, number)
        elif isinstance(value, dict):
            fill(getattr(message, name), value)
        elif name in ("poses", "transforms"):
            each = kind("geometry_msgs/PoseStamped" if name == "poses" else "geometry_msgs/TransformStamped")
            setattr(message, name, [fill(each(), item) for item in value])
        else:
            setattr(message, name, value)
    return message


def report(topic, message):
    twist = getattr(message, "twist", message)
    heard = [twist.linear.x, twist.angular.z] if hasattr(twist, "linear") else message.data
    with writing:
        print(json.dumps([topic, heard]), flush=True)


if IS_ROS2:
    import rclpy
    from rclpy import qos

    rclpy.init()
    node = rclpy.create_node("bridge")
    threading.Thread(target=rclpy.spin, args=[node], daemon=True).start()

    def quality(topic):
        if topic in STICKY:
            return qos.QoSProfile(depth=10, durability=qos.DurabilityPolicy.TRANSIENT_LOCAL)
        return qos.qos_profile_sensor_data if topic in ("/scan", "/odom") else 10

    def advertise(topic, name):
        publisher = node.create_publisher(kind(name), topic, quality(topic))
        return publisher.publish, publisher.get_subscription_count

    def subscribe(topic, name):
        node.create_subscription(kind(name), topic, lambda message: report(topic, message), quality(topic))
else:
    import rospy

    rospy.init_node("bridge", disable_rostime=True)

    def advertise(topic, name):
        publisher = rospy.Publisher(topic, kind(name), queue_size=10, latch=topic in STICKY, tcp_nodelay=True)
        return publisher.publish, publisher.get_num_connections

    def subscribe(topic, name):
        rospy.Subscriber(topic, kind(name), lambda message: report(topic, message), tcp_nodelay=True)


publishers = {}
for line in sys.stdin:
    verb, topic, name, *fields = json.loads(line)
    if verb == "subscribe":
        subscribe(topic, name)
        continue
    if topic not in publishers:
        publishers[topic], listeners = advertise(topic, name)
        while not listeners():
            threading.Event().wait(0.02)
        threading.Event().wait(0.3)  # for the other end to have found this one
    publishers[topic](fill(kind(name)(), *fields))
    with writing:
        print(json.dumps(["published", None]), flush=True)
