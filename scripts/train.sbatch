#!/bin/bash
# A plain Slurm job, without `hogwild submit`. Activate hogwild's environment, then:
#
#   sbatch scripts/train.sbatch --run-dir runs/long --steps 2000M
#   sbatch --nodes=4 scripts/train.sbatch --run-dir runs/wide --steps 8000M
#
# Two minutes before the time limit it saves and requeues. The same --run-dir resumes. A job that is
# given no folder, by that flag or in a --config file, has one of its own under runs/.
#SBATCH --job-name=hogwild
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=8G
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# A requeued job keeps its id, and finds its folder by that. A new job may have the id of an old one.
job=$SLURM_JOB_ID
[[ -z $SLURM_ARRAY_TASK_ID ]] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
shopt -s nullglob
earlier=(runs/job-"$job"-????????-??????)
if ((SLURM_RESTART_COUNT > 0 && ${#earlier[@]} > 0)); then
    folder=${earlier[-1]}
else
    folder=runs/job-$job-$(date -u +%Y%m%d-%H%M%S)
fi
if [[ $* == *--config* ]]; then
    folder=$(python -P - "$folder" "$@" <<'PYTHON'
import sys
from hogwild.cli.flags import split_flags, take
from hogwild.config.request import Request
sys.tracebacklimit = 0
print(Request.of(take(split_flags(sys.argv[2:]), "--config")).config.run_dir or sys.argv[1])
PYTHON
    ) || exit 2
fi

# Of two --run-dir flags, the later one counts.
srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    python -P -m hogwild train --nodes "$SLURM_JOB_NUM_NODES" --run-dir "$folder" "$@"
status=$?

if ((status == 128 + $(kill -l USR1))); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
