"""`hogwild check`."""

import json
from dataclasses import dataclass
from typing import Any

from hogwild.acceptance.config import CheckConfig
from hogwild.cli.flags import parse, trust_code_flag
from hogwild.errors import RunError
from hogwild.evaluation.wording import origin_text, remarks
from hogwild.processes.forkserver import start_server
from hogwild_envs.errors import import_extra
from hogwild_envs.settings import setting


@dataclass(frozen=True, kw_only=True)
class CheckFlags(CheckConfig):
    """Drive a robot's exported policy in MuJoCo, with faults, and write a page of how it did."""

    json: bool = setting(False, "Print one JSON object, and nothing else, on standard output.")
    strict: bool = setting(False, "End with status 1 if the policy does not pass.")
    trust_code: bool = trust_code_flag()


def main(arguments: list[str]) -> None:
    flags = parse(CheckFlags, arguments, "hogwild check")
    for module in ("mujoco", "onnx", "onnxruntime"):
        import_extra(module, extra="check", needed_for="The check")
    if flags.num_processes != 0:
        start_server()

    from hogwild.acceptance.check import check

    scores, page = check(flags, trust_code=flags.trust_code)
    print(json.dumps(scores | {"page": str(page)}) if flags.json else f"{scores_table(scores)}\nWrote {page}")
    if flags.strict and not scores["passed"]:
        raise RunError(f"The policy did not pass; {page} shows its failures.")


def scores_table(scores: dict[str, Any]) -> str:
    drivers = [name for name in next(iter(scores["conditions"].values())) if name != "meaning"]
    lines = [f"In {origin_text(scores)}: arrivals / contacts, of {scores['episodes']:,} episodes"]
    lines.append(" " * 10 + "".join(f"{driver:>12}" for driver in drivers))
    for name, row in scores["conditions"].items():
        counts = [row[driver]["outcomes"] for driver in drivers]
        cells = (f"{count.get('arrived', 0)} / {count.get('contact', 0)}" for count in counts)
        lines.append(f"{name:10}{''.join(f'{cell:>12}' for cell in cells)}   {row['meaning']}")
    needed = scores["needed"]
    verdict = (
        f"{'Passed' if scores['passed'] else 'FAILED'}: as its profile has it, the robot needs at least "
        f"{needed['arrivals']:.0%} arrivals and at most {needed['contacts']:.0%} contacts."
    )
    return "\n".join([*lines, *remarks(scores), *filter(None, [scores["caveat"]]), verdict])
