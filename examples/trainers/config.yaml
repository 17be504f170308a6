# yaml-language-server: $schema=../../workflow/schemas/config.schema.json
#
# Three real trainers, each undisturbed and in slices; see docs/trainers.md. From the project root:
#   pip install -e '.[trainers]'
#   snakemake --configfile examples/trainers/config.yaml
#   expgrid plot lightning.loss --log-y -o loss.pdf --configfile examples/trainers/config.yaml

params: {steps: 100}
experiments:
  undisturbed:
    params: {pause: 0}
  sliced:
    params: {pause: 0.4} # 40 s of steps, which no two slices hold

overrides:
  - when: {experiment: undisturbed}
    resources: {hugging_face: {time: 10m}, lightning: {time: 10m}, torchrun: {time: 10m}}

stages:
  hugging_face: &in_slices
    command: |
      {python} examples/trainers/with_hugging_face.py --out {dir} --seed {seed} {args}
    outputs: [metrics.json]
    curves: checkpoint-*/trainer_state.json
    resources: {mem: 6G, time: 35s}
    grace: 15s
    slices: 20

  lightning:
    <<: *in_slices
    command: |
      {python} examples/trainers/with_lightning.py --out {dir} --seed {seed} {args}
    curves: lightning_logs/*/metrics.csv # a file for each slice

  torchrun:
    <<: *in_slices
    # It finds the port, and with `nodes` the other nodes, in its environment.
    command: |
      {python} -m torch.distributed.run --nproc-per-node 2 \
        examples/trainers/with_torchrun.py --out {dir} --seed {seed} {args}
    curves: events/*.tfevents.*

report: {metric: torchrun.loss, lower_is_better: true}
results: results-trainers
