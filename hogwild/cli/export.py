"""`hogwild export`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from hogwild.cli.tyro_flags import TrustCode, split_flags


@dataclass(frozen=True)
class Flags:
    """Write a policy as ONNX, with policy.json to describe its inputs, units and actions."""

    run: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="RUN")]
    """A run folder, for its latest weights, or a checkpoint."""
    out: Path | None = None
    """A folder, or a file that ends in .onnx; by default, policy.onnx in the run folder."""
    trust_code: TrustCode = False


def main(arguments: list[str]) -> None:
    flags = tyro.cli(Flags, args=split_flags(arguments), prog="hogwild export")

    from hogwild.export.onnx_file import write_onnx

    path, difference = write_onnx(flags.run, flags.out, trust_code=flags.trust_code)
    print(f"Wrote {path} and {path.with_suffix('.json').name}")
    print(f"Its outputs are within {difference:.0e} of the checkpoint's")
