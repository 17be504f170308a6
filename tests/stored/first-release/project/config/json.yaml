# Imported from jobs.

experiments:
  cube: {params: {dataset: cube, lr: 0.001, layers: [32]}}
  maze: {params: {dataset: maze, lr: 1e-05, layers: [64, 64]}}

stages:
  train:
    inputs: [main.py]
    command: python3 main.py hostname={host} gpu_id={gpu_ids} {args:hydra}
    resources: {gpus: 1}
