"""The Jackal as SDF, added to a world."""

import math
from xml.etree import ElementTree

from jackals import figures
from jackals.worlds import spaced


def with_jackal(root: ElementTree.Element) -> bytes:
    [world] = root.findall("world")
    world.append(ElementTree.fromstring(_jackal()))
    return ElementTree.tostring(root)


def _jackal() -> str:
    return f"""
    <model name="jackal">
      <link name="base">
        {_inertial(figures.body_mass())}
        <collision name="chassis">
          <pose>{spaced(*figures.CHASSIS_CENTRE)} 0 0 0</pose>
          <geometry><box><size>{spaced(*figures.CHASSIS_SIZE)}</size></box></geometry>
        </collision>
        <sensor name="laser" type="ray">
          <pose>{spaced(*figures.LASER_POSITION)} 0 0 0</pose>
          <ray>
            <scan><horizontal>
              <samples>{len(figures.LASER_ANGLES)}</samples>
              <min_angle>{figures.LASER_ANGLES[0]}</min_angle>
              <max_angle>{figures.LASER_ANGLES[-1]}</max_angle>
            </horizontal></scan>
            <range><min>{figures.LASER_MIN_RANGE}</min><max>{figures.LASER_MAX_RANGE}</max></range>
          </ray>
        </sensor>
      </link>
      {"".join(map(_wheel, figures.WHEELS))}
    </model>"""


def _wheel(name: str) -> str:
    return f"""
    <link name="{name}">
      <pose>{spaced(*figures.WHEELS[name])} 0 0 0</pose>
      {_inertial(figures.WHEEL_MASS)}
      <collision name="tyre">
        <pose>0 0 0 {math.pi / 2} 0 0</pose>
        <geometry><cylinder>
          <radius>{figures.WHEEL_RADIUS}</radius><length>{figures.WHEEL_WIDTH}</length>
        </cylinder></geometry>
        <surface>
          <contact><ode><kp>{figures.TYRE_STIFFNESS}</kp><kd>{figures.TYRE_DAMPING}</kd></ode></contact>
          <friction><ode>
            <mu>{figures.TYRE_FRICTION}</mu><mu2>{figures.TYRE_FRICTION}</mu2>
            <fdir1>{spaced(*figures.TYRE_FRICTION_DIRECTION)}</fdir1>
          </ode></friction>
        </surface>
      </collision>
    </link>
    <joint name="{name}_axle" type="revolute">
      <parent>base</parent><child>{name}</child><axis><xyz>0 1 0</xyz></axis>
    </joint>"""


def _inertial(mass: figures.Mass) -> str:
    terms = zip(("ixx", "iyy", "izz", "ixy", "ixz", "iyz"), (*mass.moments, *mass.products), strict=True)
    return f"""
    <inertial>
      <mass>{mass.kilograms}</mass><pose>{spaced(*mass.centre)} 0 0 0</pose>
      <inertia>{"".join(f"<{name}>{value}</{name}>" for name, value in terms)}</inertia>
    </inertial>"""
