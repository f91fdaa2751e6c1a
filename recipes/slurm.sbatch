#!/bin/bash
# Trains on a Slurm cluster, and carries on after each time limit, pre-emption or failed node:
#
#   sbatch recipes/slurm.sbatch --data data/fineweb --out runs/gpt2 --size gpt2
#
# The arguments are those of `gptsmith train`. RUN must be on a file system that all nodes share.
# For CPU nodes, drop --gpus-per-node and use one task a socket.
#
#SBATCH --job-name=gptsmith
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Five minutes before the limit, every rank gets SIGTERM: they finish the step, save and exit with 143.
#SBATCH --signal=TERM@300

# --resume starts the run if there is none yet, so the first start and every later one are the same line.
log=$(mktemp)
trap 'rm -f "$log"' EXIT
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" "${GPTSMITH:-gptsmith}" train --resume "$@" 2>&1 | tee "$log"
status=${PIPESTATUS[0]}

# Another try would mend neither a wrong call (status 2) nor a divergence. The count bounds any other fault.
if ((status != 0 && status != 2 && ${SLURM_RESTART_COUNT:-0} < 100)) && ! grep -q 'error: .*has diverged' "$log"; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
