"""Tasks on the simulator: episodes, rewards, metrics and scripted baselines."""
