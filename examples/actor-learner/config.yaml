# yaml-language-server: $schema=../../workflow/schemas/config.schema.json
#
# A learner that is fed by agents. From the project root:
#   snakemake --configfile examples/actor-learner/config.yaml

experiments:
  q_learning:
    params: {rate: 0.5}

stages:
  train:
    inputs: [examples/actor-learner/learner.py]
    # Add `--listen {host}` on a cluster where the agents may run on other nodes.
    command: |
      {python} examples/actor-learner/learner.py --out {dir} --rate {rate}
    outputs: [table.json]
    resources: {time: 6s}
    grace: 2s
    slices: 2
    on_timeout: done # it never ends by itself: the end of its last slice is its normal end

  agents:
    during: train
    copies: 2
    ready: address # they start once the learner's live attempt has written {dir}/address
    inputs: [examples/actor-learner/agent.py, examples/actor-learner/cliff.py]
    command: |
      {python} examples/actor-learner/agent.py {train}/address --seed {seed} --copy {copy}

  eval:
    inputs: [examples/actor-learner/evaluate.py, examples/actor-learner/cliff.py]
    command: |
      {python} examples/actor-learner/evaluate.py {train} > {dir}/metrics.json

report: {metric: score}
results: results-actor-learner
