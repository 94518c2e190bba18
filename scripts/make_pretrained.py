"""Make the policy that ships: the default run's final weights, without the optimizer's state or any path."""

import argparse
import dataclasses
from pathlib import Path

import hogwild
from hogwild.config import pretrained
from hogwild.runs.checkpoint import find_checkpoint
from hogwild_envs.files import write_atomically

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run-dir", type=Path, default=Path("runs/pretrained"), help="resumed if it exists")
    run_dir = parser.parse_args().run_dir
    hogwild.train(num_processes=16, run_dir=run_dir)
    _, final = find_checkpoint(run_dir)
    config = {name: value for name, value in final.config.items() if name != "run_dir"}
    pretrained.FILE.parent.mkdir(exist_ok=True)
    write_atomically(pretrained.FILE, dataclasses.replace(final, optimizer={}, config=config).to_bytes())
    print(f"Wrote {pretrained.FILE}")
