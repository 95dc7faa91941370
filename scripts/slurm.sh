#!/usr/bin/env bash
# One grid over two nodes with four GPUs each. Run `scripts/run -c pass` once beforehand, so that the tasks find
# the environment ready, then: sbatch scripts/slurm.sh data.root=DIR models=CKPT out=DIR_ON_A_SHARED_DISK
# Submitting the same command again resumes it. For training, put train.py in place of bench.py.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
# Without --kill-on-bad-exit, the other ranks would wait for one that has died until the job's time is up.
srun --kill-on-bad-exit=1 scripts/run bench.py trainer.num_nodes="$SLURM_NNODES" trainer.devices="$SLURM_NTASKS_PER_NODE" "$@"
