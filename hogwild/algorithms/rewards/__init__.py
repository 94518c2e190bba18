"""Exploration rewards, mixed into the rollouts of A3C and PPO."""
