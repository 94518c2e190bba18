"""Draw the picture in docs/robots.md: the shipped Jackal, halfway through its first test episode."""

from pathlib import Path

from hogwild.config.run import EvalConfig
from hogwild.evaluation.api import prepare_evaluation
from hogwild.evaluation.filming import record_trajectories
from hogwild.video.robot_frames import robot_frames

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "images" / "robot.png"

if __name__ == "__main__":
    where = {"scenes": "generated:posts-test", "episodes": 1, "world.people": 2}
    evaluation = prepare_evaluation(EvalConfig.of({"policy": "pretrained", "robot": "jackal", **where}))
    (trajectory,) = record_trajectories(evaluation.player, evaluation.weights, [0])
    _, halfway, _ = robot_frames(trajectory, 3)
    halfway.quantize(128).save(PICTURE, optimize=True)
