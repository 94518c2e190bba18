"""`hogwild export`."""

import json
from dataclasses import dataclass
from pathlib import Path

from hogwild.cli.flags import parse, trust_code_flag
from hogwild.cli.importing import importing
from hogwild_envs.settings import REQUIRED, Section, setting


@dataclass(frozen=True, kw_only=True)
class ExportFlags(Section):
    """Write a policy as ONNX, with policy.json to describe its inputs, units and actions.

    A robot's policy gets a folder that also has its driver and its ROS node.
    """

    run: Path = setting(REQUIRED, "A run folder, for its latest weights, or a checkpoint.", positional=True)
    out: Path | None = setting(
        None, "A folder, or a file that ends in .onnx; by default, the run folder, or robot/ in it."
    )
    robot: str | None = setting(
        None,
        "A robot's name or profile, in place of the checkpoint's. With pretrained, it picks the weights.",
    )
    trust_code: bool = trust_code_flag()


def main(arguments: list[str]) -> None:
    flags = parse(ExportFlags, arguments, "hogwild export")

    with importing():
        from hogwild.export.onnx_file import write_onnx
        from hogwild.export.robot_folder import DIGESTS

    path, difference = write_onnx(flags.run, flags.out, robot=flags.robot, trust_code=flags.trust_code)
    print(f"Wrote {path} and {path.with_suffix('.json').name}")
    print(f"Its outputs are within {difference:.0e} of the checkpoint's")
    if DIGESTS in json.loads(path.with_suffix(".json").read_bytes()):
        print(f"Copy the whole of {path.parent} to the robot, and run ros_node.py or import driver.py there")
