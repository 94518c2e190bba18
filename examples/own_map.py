"""Fine-tune the pretrained navigator on your own ROS map, for your robot's size, and export it.

pip install ".[export]"
python examples/own_map.py data/samples/map.yaml --radius-m 0.15
"""

import argparse

import hogwild

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", help="the map's YAML file")
    parser.add_argument("--radius-m", type=float, default=0.15)
    parser.add_argument("--steps", type=int, default=3_000_000)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--run-dir")
    options = parser.parse_args()

    robot = {"radius_m": options.radius_m}
    exam = {"scenes": options.map, "episodes": options.episodes, "sim": robot}
    before = hogwild.evaluate(policy="pretrained", **exam)
    summary = hogwild.train(
        checkpoint="pretrained",
        scenes=options.map,
        sim=robot,
        lr=1e-3,
        steps=options.steps,
        mode="train",
        run_dir=options.run_dir,
    )
    after = hogwild.evaluate(checkpoint=summary["run_dir"], **exam)
    print(f"SPL on this map: {before['spl']:.3f} before, {after['spl']:.3f} after")
    print("wrote", hogwild.export_policy(summary["run_dir"]))
