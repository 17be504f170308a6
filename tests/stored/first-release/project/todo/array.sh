#!/bin/sh
#SBATCH --array=0-1
echo "train:array$SLURM_ARRAY_TASK_ID" >> trace/starts
echo "$SLURM_JOB_NAME: Training complete"
