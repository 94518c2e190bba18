"""Runs on several nodes, and jobs and sweeps under Slurm."""
