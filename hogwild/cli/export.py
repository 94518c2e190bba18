"""`hogwild export`."""

from dataclasses import dataclass
from pathlib import Path

from hogwild.cli.flags import parse, trust_code_flag
from hogwild_envs.settings import REQUIRED, Section, setting


@dataclass(frozen=True, kw_only=True)
class ExportFlags(Section):
    """Write a policy as ONNX, with policy.json to describe its inputs, units and actions."""

    run: Path = setting(REQUIRED, "A run folder, for its latest weights, or a checkpoint.", positional=True)
    out: Path | None = setting(
        None, "A folder, or a file that ends in .onnx; by default, policy.onnx in the run folder."
    )
    robot: str | None = setting(
        None,
        "A robot's name or profile, in place of the checkpoint's. With pretrained, it picks the weights.",
    )
    trust_code: bool = trust_code_flag()


def main(arguments: list[str]) -> None:
    flags = parse(ExportFlags, arguments, "hogwild export")

    from hogwild.export.onnx_file import write_onnx

    path, difference = write_onnx(flags.run, flags.out, robot=flags.robot, trust_code=flags.trust_code)
    print(f"Wrote {path} and {path.with_suffix('.json').name}")
    print(f"Its outputs are within {difference:.0e} of the checkpoint's")
