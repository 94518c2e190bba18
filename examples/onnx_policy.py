"""Drive an exported PointNav policy with numpy and onnxruntime alone, across an empty round room.

hogwild export RUN
python examples/onnx_policy.py RUN/policy.onnx
"""

import cmath
import json
import math
import sys
from typing import Any

import numpy as np
import onnxruntime

ROOM_RADIUS_M = 4.0


class OnnxPolicy:
    def __init__(self, path: str, seed: int = 0) -> None:
        self._session = onnxruntime.InferenceSession(path)
        self._random = np.random.default_rng(seed)
        self.description = json.loads(self._session.get_modelmeta().custom_metadata_map["hogwild"])
        self.reset()

    def reset(self) -> None:
        """Zeros are right for the recurrent state, the previous action and the collision flag."""
        inputs = self.description["inputs"].items()
        self._inputs = {name: np.zeros([1, *entry["shape"][1:]], entry["dtype"]) for name, entry in inputs}

    def act(self, **readings: Any) -> int:
        for name, values in readings.items():
            self._inputs[name][0] = values
        outputs = dict(zip(self.description["outputs"], self._session.run(None, self._inputs), strict=True))
        if "next_recurrent_state" in outputs:
            self._inputs["recurrent_state"] = outputs["next_recurrent_state"]
        # Sample, as in evaluation: a navigator that always takes its likeliest action gets stuck.
        probabilities = outputs["probabilities"][0]
        action = int(self._random.choice(len(probabilities), p=probabilities))
        self._inputs["previous_action"][0] = np.arange(len(probabilities)) == action
        return action


def sense_room(inputs: dict[str, Any], position: complex, heading: complex) -> dict[str, np.ndarray]:
    readings = {}
    for name in {"scan", "lidar"} & set(inputs):
        angles = np.array(inputs[name]["angles_rad"])
        along = (heading * np.exp(1j * angles) * position.conjugate()).real
        ranges = np.sqrt(along**2 + ROOM_RADIUS_M**2 - abs(position) ** 2) - along
        readings[name] = ranges * np.cos(angles) if name == "scan" else ranges
    return readings


def main(path: str) -> None:
    policy = OnnxPolicy(path)
    if policy.description["task"] != "pointnav" or policy.description["actions"]["kind"] != "discrete":
        sys.exit(f"This example needs a PointNav policy of discrete moves. For {path}, see docs/export.md.")
    actions, body = policy.description["actions"], policy.description["body"]
    turn = cmath.rect(1, math.radians(actions["turn_deg"]))
    position, heading, goal, collided = -2 + 0j, 1 + 0j, 1 + 2j, False  # x + iy, in metres
    for _ in range(policy.description["episode"]["max_steps"]):
        readings = sense_room(policy.description["inputs"], position, heading)
        choice = policy.act(**readings, goal=cmath.polar((goal - position) / heading), collided=collided)
        action = actions["names"][choice]
        if action == "stop":
            break
        ahead = position + actions["forward_m"] * heading
        collided = action == "forward" and abs(ahead) > ROOM_RADIUS_M - body["radius_m"]
        if action != "forward":
            heading *= turn if action == "left" else 1 / turn
        elif not collided:
            position = ahead
    print(f"Ended {abs(goal - position):.2f} m from the goal")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
