"""The Jackal's figures, in SI units, from which both simulators' models are made.

They are from github.com/jackal/jackal, where melodic-devel and noetic-devel agree on them. Positions are in
the base's frame: x forward, y left and z up, from the middle of the chassis's underside.
"""

from typing import NamedTuple

import numpy as np

Vector = tuple[float, float, float]


class Mass(NamedTuple):
    kilograms: float
    centre: Vector
    moments: Vector  # xx, yy and zz, about the centre
    products: Vector = (0, 0, 0)  # xy, xz and yz


def _vector(values: np.ndarray) -> Vector:
    x, y, z = values.tolist()
    return x, y, z


# jackal_description/urdf/jackal.urdf.xacro. The fenders have no collision shape there, so none here.
CHASSIS_SIZE = (0.420, 0.310, 0.184)
CHASSIS_CENTRE = (0, 0, CHASSIS_SIZE[2] / 2)
CHASSIS_MASS = Mass(16.523, (0.012, 0.002, 0.067), (0.3136, 0.3922, 0.4485), (-0.0008, 0.0164, -0.0009))
WHEEL_RADIUS, WHEEL_WIDTH = 0.098, 0.040
WHEEL_MASS = Mass(0.477, (0, 0, 0), (0.0013, 0.0024, 0.0013))
WHEELBASE, TRACK, AXLE_HEIGHT = 0.262, 0.37559, 0.0345
WHEELS = {
    f"{end}_{side}": (x * WHEELBASE / 2, y * TRACK / 2, AXLE_HEIGHT)
    for side, y in (("left", 1), ("right", -1))
    for end, x in (("front", 1), ("rear", -1))
}
GROUND_CLEARANCE = WHEEL_RADIUS - AXLE_HEIGHT
TYRE_FRICTION = 0.5
TYRE_STIFFNESS, TYRE_DAMPING = 1e7, 1.0
# This turns with the wheel, so in Gazebo a wheel that locks with it upright has almost no grip to brake with.
TYRE_FRICTION_DIRECTION = (1, 0, 0)
FRONT_MOUNT = (0.120, 0, CHASSIS_SIZE[2])

# jackal_control/config/control.yaml, with the speeds and accelerations as (linear, angular).
CONTROL_PERIOD = 1 / 50
SEPARATION_MULTIPLIER = 1.5  # makes up for skidding
TOP_SPEEDS = (2.0, 4.0)
TOP_ACCELERATIONS = (20.0, 25.0)

# jackal_description/urdf/jackal.gazebo. The bias wanders over an hour, so it is drawn once a run.
GYRO_NOISE, GYRO_BIAS = 0.005, 0.005

# jackal_description/urdf/accessories/hokuyo_ust10.urdf.xacro, the laser that BARN's run.py chooses.
BRACKET_OFFSET = (-0.065, 0, 0.01)  # from the front mount; run.py sets this too
FOCAL_HEIGHT = 0.0474
LASER_POSITION = _vector(np.sum([FRONT_MOUNT, BRACKET_OFFSET, (0, 0, FOCAL_HEIGHT)], axis=0))
LASER_MOUNT = (LASER_POSITION[0], LASER_POSITION[1], 0.0)  # x, y and yaw
LASER_MASS = Mass(1.1, LASER_POSITION, (0.003072, 0.003129, 0.001964))
LASER_ANGLES = np.radians(np.linspace(-135, 135, 720))
LASER_MIN_RANGE, LASER_MAX_RANGE = 0.1, 30.0
LASER_NOISE = 0.01  # the resolution given there; the noise given there, 0.001, is kinder than a real laser's


def body_mass() -> Mass:
    """The chassis and the laser as one rigid body."""
    parts = (CHASSIS_MASS, LASER_MASS)
    kilograms = sum(part.kilograms for part in parts)
    centre = np.average([part.centre for part in parts], axis=0, weights=[part.kilograms for part in parts])
    moments, products = np.zeros(3), np.zeros(3)
    for part in parts:
        x, y, z = part.centre - centre
        moments += part.moments + part.kilograms * np.array([y * y + z * z, x * x + z * z, x * x + y * y])
        products += part.products - part.kilograms * np.array([x * y, x * z, y * z])
    return Mass(kilograms, _vector(centre), _vector(moments), _vector(products))
