# yaml-language-server: $schema=../workflow/schemas/config.schema.json
#
# A character language model per language, experiment and replica. Every key: config/README.md.

axes: # any number, any names; a command says {lang}
  lang: [de, es, eu]

replicas: 2 # a command says {seed}: 0, 1

experiments: # named sets of parameters; a command says {model}, or {args} for all of them
  bigram:
    params: {model: bigram}
  mlp:
    params: {model: mlp, hidden: 128, epochs: 6, lr: 3e-3}
    # sweep: {lr: [1e-2, 3e-3]} # a variant for each value: mlp_lr-1e-2, mlp_lr-3e-3

# overrides: # changes for some runs
#   - when: {experiment: mlp, lang: de}
#     params: {epochs: 12}
#     resources: {train: {gpus: 2}}

snapshot: true # tasks run the code as it was at their launch, so you can go on editing

stop_after: 5 # hold back an experiment's stage once 5 of its tasks fail alike and none succeeds

stages:
  prepare:
    per: [lang] # one task per language, shared by its experiments and replicas
    local: true # on the submitting machine, also under --profile slurm
    params: {words: 10000}
    inputs: [examples/charlm/prepare.py] # when one of these changes, the stage runs again
    command: |
      {python} examples/charlm/prepare.py --lang {lang} --words {words} --out {dir}
    outputs: [train.txt, dev.txt, test.txt]

  train:
    inputs: [examples/charlm/train.py, examples/charlm/models.py]
    # {dir} is this task's own folder, and {prepare} that of its prepare task.
    command: |
      {python} examples/charlm/train.py --data {prepare} --out {dir} --seed {seed} {args}
    outputs: [model.npz]
    resources: {time: 10m}
    # To ask for GPUs, which the command then finds in CUDA_VISIBLE_DEVICES:
    # resources: {gpus: 1, cpus: 4, mem: 16G, time: 3h}
    # resources: {gpus: 1, gpu_mem: 8G, time: 3h} # several such tasks share a card
    slices: 3 # before the time limit the command gets SIGTERM, saves, and continues in {dir}

  eval:
    inputs: [examples/charlm/evaluate.py, examples/charlm/models.py]
    command: |
      {python} examples/charlm/evaluate.py {train}/model.npz {prepare} > {dir}/metrics.json
    resources: {time: 5m}

report: {metric: test_bpc, lower_is_better: true, select_on: dev_bpc}
