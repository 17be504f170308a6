#!/bin/sh
#SBATCH --time=1:00:00
echo "train:plain$SLURM_ARRAY_TASK_ID" >> trace/starts
echo "$SLURM_JOB_NAME: Training complete"
