# yaml-language-server: $schema=../workflow/schemas/sites.schema.json
#
# Where tasks run, never what they compute. This file is optional; every key: config/README.md.
# The site is the one of `--config site=NAME`, else the first whose hostnames fit, else `default`.

default:
  # local: {gpus: [0, 1]} # if unset, every GPU that nvidia-smi lists
  # setup: module load python/3.11 # shell lines before each command
  # notify: mail -s expgrid me@example.org # gets a summary at the first failure and at the end
  # slurm: {account: def-lab, partition: gpu}
  # oar: {max_long_jobs: 2, long_after: 10h, prefer_hosts: [node2]}
  # pool: {hosts: {gpu1: [0, 1], gpu2: all}, image: lab/python}
  # stages:
  #   eval: {slurm: {qos: short}}

# Sample Slurm clusters. Add your account, and check the figures against your cluster's manual.
cedar:
  hostnames: ["cedar[0-9.]*", "cdr[0-9]*"]
  per_gpu: {cpus: 6, mem: 31500M} # a quarter of a node with 4 GPUs
  slurm: {gpu_type: p100}

graham:
  hostnames: ["gra-login*", "gra[0-9]*"]
  per_gpu: {cpus: 16, mem: 63500M} # 2 GPUs a node
  slurm: {gpu_type: p100}

beluga:
  hostnames: ["beluga[0-9.]*", "blg[0-9]*"]
  per_gpu: {cpus: 10, mem: 47500M} # 4 GPUs a node
  slurm: {gpu_type: v100}

moo:
  hostnames: ["stirk*"]
  per_gpu: {cpus: 3, mem: 23875M} # 8 GPUs a node
  slurm: {gpu_type: v100}
