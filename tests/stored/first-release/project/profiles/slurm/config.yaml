# A Slurm cluster. The account, partition and the rest are in config/sites.yaml.
executor: expgrid-slurm
# The most tasks in the queue at once. A site's max_jobs can lower it.
jobs: 1000
