"""All that is needed to write a sensor or a body of your own. `examples/` has one of each."""

from hogwild_envs import jit
from hogwild_envs.config import SimConfig
from hogwild_envs.sim.body import Body, ContinuousBody, DiscreteBody
from hogwild_envs.sim.bundle import Bundle
from hogwild_envs.sim.driving import drive
from hogwild_envs.sim.encodings import ANGLES, RANGES, scaled
from hogwild_envs.sim.random_streams import normal, uniform
from hogwild_envs.sim.rays import cast, ray_fan
from hogwild_envs.sim.sensors import RangeSensor, Sensor

__all__ = [
    "ANGLES",
    "RANGES",
    "Body",
    "Bundle",
    "ContinuousBody",
    "DiscreteBody",
    "RangeSensor",
    "Sensor",
    "SimConfig",
    "cast",
    "drive",
    "kernel",
    "normal",
    "ray_fan",
    "scaled",
    "uniform",
]

# The step that calls it allocates nothing, and numba would hold its callees to that unless told.
# A wrong index raises IndexError, where in the built-in kernels it would corrupt memory.
kernel = jit.kernel(_nrt=True, boundscheck=True)
