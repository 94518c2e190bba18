"""The Jackal among a world's posts, as MJCF."""

from xml.etree.ElementTree import Element

from jackals import figures
from jackals.worlds import GROUND, physics_step, spaced

ROBOT_GROUP = 1  # of geoms, which the laser does not see
# The maker's Gazebo motors reach their speed in one step, whatever the load. So does a servo on a rotor this
# heavy, in kg·m², which puts no torque on the chassis. A stiff servo alone is hidden from the contact solver.
ROTOR_INERTIA = 10


def mjcf(root: Element) -> str:
    step = physics_step(root)
    posts = [_post(model) for model in root.iterfind("world/model") if model.get("name") != GROUND]
    motors = [f'<velocity joint="{name}" kv="{ROTOR_INERTIA / step}"/>' for name in figures.WHEELS]
    return f"""
    <mujoco>
      <option timestep="{step}" gravity="{root.findtext("world/gravity", "0 0 -9.8")}" cone="elliptic"/>
      <default><geom contype="0" conaffinity="1"/></default>
      <worldbody>
        <geom name="{GROUND}" type="plane" size="0 0 1"/>
        <body name="posts">{"".join(posts)}</body>
        <body name="base">
          <freejoint/>
          {_inertial(figures.body_mass())}
          <geom type="box" pos="{spaced(*figures.CHASSIS_CENTRE)}" group="{ROBOT_GROUP}"
                size="{spaced(*(side / 2 for side in figures.CHASSIS_SIZE))}" contype="1" conaffinity="0"/>
          <site name="laser" pos="{spaced(*figures.LASER_POSITION)}"/>
          {"".join(map(_wheel, figures.WHEELS))}
        </body>
      </worldbody>
      <actuator>{"".join(motors)}</actuator>
      <sensor><contact body1="posts" data="found"/></sensor>
    </mujoco>"""


def _wheel(name: str) -> str:
    return f"""
    <body pos="{spaced(*figures.WHEELS[name])}">
      <joint name="{name}" axis="0 1 0" armature="{ROTOR_INERTIA}"/>
      {_inertial(figures.WHEEL_MASS)}
      <geom type="cylinder" size="{figures.WHEEL_RADIUS} {figures.WHEEL_WIDTH / 2}" zaxis="0 1 0"
            friction="{figures.TYRE_FRICTION}" priority="1"
            group="{ROBOT_GROUP}" contype="1" conaffinity="0"/>
    </body>"""


def _inertial(mass: figures.Mass) -> str:
    inertia = spaced(*mass.moments, *mass.products)
    return f'<inertial mass="{mass.kilograms}" pos="{spaced(*mass.centre)}" fullinertia="{inertia}"/>'


def _post(model: Element) -> str:
    cylinder = model.find("link/collision/geometry/cylinder")
    x, y, z, roll, pitch, _ = map(float, model.findtext("pose", "0 0 0 0 0 0").split())
    is_plain = len(model.findall(".//collision")) == 1 and model.find("link//pose") is None
    if cylinder is None or not is_plain or roll or pitch or model.findtext("static") not in ("1", "true"):
        raise ValueError(f"The model {model.get('name')} is not one upright, static cylinder.")
    radius, length = (float(cylinder.findtext(name, "1")) for name in ("radius", "length"))
    return f'<geom type="cylinder" pos="{spaced(x, y, z)}" size="{spaced(radius, length / 2)}"/>'
