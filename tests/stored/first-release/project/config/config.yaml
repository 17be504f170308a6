experiments:
  done: {params: {size: 1, epochs: 1}}
  failed: {params: {size: 2, epochs: 1}}
  retired: {params: {size: 3, epochs: 1}}
  sliced: {params: {size: 4, epochs: 3}}
  queued: {params: {size: 5, epochs: 1}}
overrides:
  - when: {experiment: queued}
    resources: {train: {gpus: 1}}
stages:
  train:
    inputs: [fit.sh]
    command: sh fit.sh {run} {dir} {size} {epochs}
    outputs: [model]
    slices: 3
  eval:
    inputs: [score.sh]
    command: sh score.sh {run} {train}/model > {dir}/metrics.json
report: {metric: score}
