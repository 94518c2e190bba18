"""Make a policy that ships: a default run's final weights, without the optimizer's state or any path."""

import argparse
import dataclasses
from pathlib import Path

import hogwild
from hogwild.config import pretrained
from hogwild.runs.checkpoint import find_checkpoint
from hogwild_envs.files import write_atomically
from hogwild_envs.profiles import ROBOTS

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", choices=ROBOTS, help="that robot's, in place of PointNav's")
    parser.add_argument("--run-dir", type=Path, help="resumed if it exists")
    flags = parser.parse_args()
    file = pretrained.file_for(hogwild.TrainConfig(robot=flags.robot))
    run_dir = flags.run_dir or Path("runs/pretrained") / file.stem
    hogwild.train(robot=flags.robot, num_processes=None if flags.robot else 16, run_dir=run_dir)
    _, final = find_checkpoint(run_dir)
    config = {name: value for name, value in final.config.items() if name != "run_dir"}
    write_atomically(file, dataclasses.replace(final, optimizer={}, config=config).to_bytes())
    print(f"Wrote {file}")
