"""Training on several nodes, and jobs under Slurm.

Several nodes: `rank` says which node a process is, `connection` joins the nodes, and `sync` keeps their
weights in step. `launch` starts them on one machine, and `staging` copies the scenes to each.

Slurm: `submission` writes and queues a job's script, with one job for each point of a `sweep`. The script
runs `job`, which leaves a `job_record` for `status` to read. `slurm` wraps Slurm's own commands.
"""
