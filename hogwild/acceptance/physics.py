"""Any profile's robot among a scene's walls, in MuJoCo: a free body on wheels that grip, slip and skid."""

import math

import mujoco
import numpy as np

from hogwild_driver.geometry import Pose
from hogwild_envs.profiles import BaseConfig
from hogwild_envs.scenes.polygons import sides_of
from hogwild_envs.scenes.scene import Floats, Scene
from hogwild_envs.sim.level import blockers, outline

LONGEST_STEP_S = 0.01
WINDOW_M = 2.0  # of travel, after which the walls that can be touched are chosen again; each slows every step
WALL_HEIGHT_M, THICKNESS_M = 1.0, 0.002
MASS_KG, WHEEL_KG = 10.0, 0.3
# A servo on a rotor this heavy, in kg·m², reaches its speed in one step and puts no torque on the chassis.
ROTOR_INERTIA = 10
WHEELBASE = 0.7  # of a skid-steered base's wheel separation
SKID_ALLOWANCE = 1.5  # by which its controller widens that separation, as the Jackal's does
TYRE_FRICTION, SKID_FRICTION = 1.0, 0.5


class Walls:
    """All that blocks a robot of this height. The floor's edge does too, as in our simulator."""

    def __init__(self, scene: Scene, height_m: float) -> None:
        walls, footprints = blockers(scene, height_m)
        fence = sides_of([ring for ring in scene.floor if len(ring)])
        ends = np.concatenate([walls, outline(footprints), fence]).view(complex)
        ends = np.unique(np.sort(ends[ends[:, 0] != ends[:, 1]]), axis=0)
        self._origin, self._ends = ends.mean(), ends  # a mesh has single precision
        self._model = _as_mesh(ends - self._origin)
        self._data = mujoco.MjData(self._model)
        mujoco.mj_forward(self._model, self._data)

    def near(self, place: complex, within_m: float) -> np.ndarray:
        """[N, 2]: the ends of walls."""
        starts, along = self._ends[:, 0], self._ends[:, 1] - self._ends[:, 0]
        shares = ((place - starts) / along).real.clip(0, 1)
        return self._ends[abs(starts + shares * along - place) < within_m]

    def ranges(self, place: complex, directions: np.ndarray) -> Floats:
        place = place - self._origin
        rays = np.stack([directions.real, directions.imag, np.zeros(len(directions))], 1)
        return cast_rays(
            self._model, self._data, np.array([place.real, place.imag, 0.37 * WALL_HEIGHT_M]), rays
        )


def cast_rays(
    model: mujoco.MjModel, data: mujoco.MjData, origin: Floats, rays: Floats, groups: np.ndarray | None = None
) -> Floats:
    """Along [N, 3] directions, to the geoms of `groups` or to any. Infinite where a ray meets nothing."""
    ranges_m = np.empty(len(rays))
    mujoco.mj_multiRay(
        model,
        data,
        pnt=origin,
        vec=rays.ravel(),
        geomgroup=groups,
        flg_static=True,
        bodyexclude=-1,
        geomid=np.empty(len(rays), np.int32),
        dist=ranges_m,
        normal=None,
        nray=len(rays),
        cutoff=mujoco.mjMAXVAL,
    )
    return np.where(ranges_m < 0, np.inf, ranges_m)


class WheeledBase:
    """It begins at rest. `touched` stays true once its footprint has met a wall."""

    def __init__(self, base: BaseConfig, walls: Walls, start: Pose) -> None:
        self._base, self._walls = base, walls
        self.steps_per_period = math.ceil(base.period_s / LONGEST_STEP_S)
        self.step_s = base.period_s / self.steps_per_period
        self._wheel_m = base.wheel_separation_m / 4
        self._half_track_m = base.wheel_separation_m / 2 * (SKID_ALLOWANCE if base.skid_steer else 1.0)
        self._build(start.place)
        half = np.sqrt(start.facing)
        self._data.qpos[:7] = start.place.real, start.place.imag, self._wheel_m, half.real, 0, 0, half.imag
        self.touched = False

    @property
    def pose(self) -> Pose:
        x, y, _, w, i, j, k = self._data.qpos[:7].tolist()
        facing = complex(1 - 2 * (j * j + k * k), 2 * (w * k + i * j))
        return Pose(complex(x, y), facing / abs(facing))

    @property
    def speeds(self) -> tuple[float, float]:
        """What perfect encoders and a perfect gyro would read."""
        turn, *wheels = self._data.qvel[5:].tolist()
        return sum(wheels) / len(wheels) * self._wheel_m, turn

    def step(self, speed: float, turn: float) -> None:
        data, aside = self._data, turn * self._half_track_m
        data.ctrl[::2], data.ctrl[1::2] = (speed - aside) / self._wheel_m, (speed + aside) / self._wheel_m
        mujoco.mj_step(self._model, data)
        self.touched = self.touched or bool(data.sensordata[0])
        if abs((place := complex(data.qpos[0], data.qpos[1])) - self._centre) > WINDOW_M:
            self._build(place)
            self._data.qpos, self._data.qvel = data.qpos, data.qvel

    def _build(self, centre: complex) -> None:
        near = self._walls.near(centre, WINDOW_M + self._base.reach_m + 0.1)
        self._centre, self._model = centre, mujoco.MjModel.from_xml_string(self._mjcf(near))
        self._data = mujoco.MjData(self._model)

    def _mjcf(self, walls: np.ndarray) -> str:
        base, wheel_m, half_m = self._base, self._wheel_m, self._base.wheel_separation_m / 2
        friction = max(
            SKID_FRICTION if base.skid_steer else TYRE_FRICTION, 1.4 * base.acceleration_m_s2 / 9.81
        )
        axles = (WHEELBASE * half_m, -WHEELBASE * half_m) if base.skid_steer else (0.0,)
        places = [(x, y) for x in axles for y in (half_m, -half_m)]
        rolling = f'size="{wheel_m}" contype="2" conaffinity="0" priority="1"'
        wheels = "".join(
            f'<body pos="{x} {y} 0"><joint name="wheel{k}" axis="0 1 0" armature="{ROTOR_INERTIA}"/>'
            f'<geom {rolling} mass="{WHEEL_KG}" friction="{friction}"/></body>'
            for k, (x, y) in enumerate(places)
        )
        # Casters have no friction, and clear the floor by a little, so that the wheels bear the weight.
        casters = [f'<geom {rolling} condim="1" pos="{x} 0 0.001"/>' for x in (2 * half_m, -2 * half_m)]
        corners = np.array(base.corners_m) @ (1, 1j)
        shell = "".join(map(_slab, np.stack([corners, np.roll(corners, 1)], 1))) if base.footprint_m else ""
        shell = shell or f'<geom type="cylinder" size="{base.radius_m} 0.02" pos="0 0 0.02"/>'
        moments = " ".join(str(share * MASS_KG * base.reach_m**2) for share in (0.25, 0.25, 0.4))
        gain, slabs = ROTOR_INERTIA / self.step_s, "".join(_slab(ends, WALL_HEIGHT_M) for ends in walls)
        motors = "".join(f'<velocity joint="wheel{k}" kv="{gain}"/>' for k in range(len(places)))
        return f"""
        <mujoco>
          <option timestep="{self.step_s}" cone="elliptic"/>
          <default>
            <default class="shell"><geom contype="1" conaffinity="0"/></default>
            <default class="wall"><geom contype="0" conaffinity="1"/></default>
          </default>
          <worldbody>
            <geom type="plane" size="0 0 1" contype="0" conaffinity="2"/>
            <body name="walls" childclass="wall">{slabs}</body>
            <body childclass="shell">
              <freejoint/>
              <inertial mass="{MASS_KG}" pos="0 0 {-wheel_m / 2}" diaginertia="{moments}"/>
              {shell}{wheels}{"" if base.skid_steer else "".join(casters)}
            </body>
          </worldbody>
          <actuator>{motors}</actuator>
          <sensor><contact body1="walls" data="found"/></sensor>
        </mujoco>"""


def _slab(ends: np.ndarray, height_m: float = 0.04) -> str:
    middle, along = ends.mean(), ends[1] - ends[0]
    return (
        f'<geom type="box" pos="{middle.real} {middle.imag} {height_m / 2}" '
        f'xyaxes="{along.real} {along.imag} 0 {-along.imag} {along.real} 0" '
        f'size="{abs(along) / 2} {THICKNESS_M / 2} {height_m / 2}"/>'
    )


def _as_mesh(ends: np.ndarray) -> mujoco.MjModel:
    """For rays, which are quick against a mesh."""
    feet = np.stack([ends.real.ravel(), ends.imag.ravel(), np.zeros(ends.size)], 1)
    first, above = np.arange(0, ends.size, 2)[:, None], ends.size
    spec = mujoco.MjSpec()
    spec.add_mesh(
        name="walls",
        uservert=np.concatenate([feet, np.add(feet, (0, 0, WALL_HEIGHT_M))]).ravel(),
        userface=(first + np.array([0, 1, above, 1, above + 1, above])).ravel(),
        inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
    )
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="walls", contype=0, conaffinity=0)
    return spec.compile()
