"""A callback that lengthens the training episodes as the agent improves, and stops the run once it is good.

The evaluator always scores the whole task, whatever stage the workers are at.
"""

import argparse

import hogwild

STAGES_M = (3.0, 8.0, 30.0)  # the longest episode


class Coach:
    def __init__(self, promote_at: float, stop_at: float) -> None:
        self.promote_at, self.stop_at = promote_at, stop_at

    def __call__(self, metrics: hogwild.Metrics) -> bool:
        """`metrics` is a row of metrics.jsonl. It names the stage, so a resumed run carries on from there."""
        later = [longest_m for longest_m in STAGES_M if longest_m > metrics["curriculum/sim.max_episode_m"]]
        if later and metrics.get("episode/success", 0) >= self.promote_at:
            metrics.change(sim={"max_episode_m": later[0]})
        is_good = metrics.evaluation is not None and metrics.evaluation["success"] >= self.stop_at
        return bool(later) or not is_good  # False ends the run


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train PointNav on longer and longer episodes.")
    parser.add_argument("--promote-at", type=float, default=0.8, help="the success in training")
    parser.add_argument("--stop-at", type=float, default=0.9, help="the success in evaluation")
    parser.add_argument("--steps", type=int, default=12_000_000)
    parser.add_argument("--eval-steps", type=int, default=500_000)
    parser.add_argument("--eval-episodes", type=int, default=200)
    parser.add_argument("--run-dir")
    settings = vars(parser.parse_args())
    coach = Coach(settings.pop("promote_at"), settings.pop("stop_at"))
    summary = hogwild.train(callback=coach, first_stage={"sim": {"max_episode_m": STAGES_M[0]}}, **settings)
    ending = "stopped early" if summary["stopped_by_callback"] else "ran to the end"
    print(f"{ending} at step {summary['env_steps']:,}, with success {summary['eval']['success']:.3f}")
