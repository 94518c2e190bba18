#!/bin/bash
# A plain Slurm job, without `hogwild submit`. Activate hogwild's environment, then:
#
#   sbatch scripts/train.sbatch --run-dir runs/long --steps 2000M
#   sbatch --nodes=4 scripts/train.sbatch --run-dir runs/wide --steps 8000M
#
# Two minutes before the time limit it saves and requeues. The same --run-dir resumes.
#SBATCH --job-name=hogwild
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=8G
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    python -m hogwild train --nodes "$SLURM_JOB_NUM_NODES" "$@"
status=$?

if ((status == 128 + $(kill -l USR1))); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
