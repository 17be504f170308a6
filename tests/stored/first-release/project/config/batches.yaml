# Imported from batches.py. A run's files live in results/. bin_folder moves them to bin/NAME while
# a script works on them, and leaves a link there afterwards.

axes: {lang: [es, eu]}

replicas: 1

experiments:
  tagger: {params: {mode: tsv, template: templates/tagger, arguments: -n 2}}

stages:
  prepare:
    inputs: [prepareExperiment.sh, '{template}']
    local: true
    command: |
      {python} -m expgrid.importers.bin_folder bin/{run} {dir} create \
        ./prepareExperiment.sh {lang} {template} {run}
  train:
    inputs: [train.sh]
    env: {SEED: '{seed}'}
    command: |
      {python} -m expgrid.importers.bin_folder bin/{run} {dir} copy {prepare} \
        ./train.sh {mode} bin/{run} {arguments:raw} --silent
    resources: {gpus: 1, time: 92h}
  eval:
    inputs: [evaluate.sh]
    command: |
      {python} -m expgrid.importers.bin_folder bin/{run} {dir} use {train} \
        ./evaluate.sh {mode} bin/{run} --silent
    resources: {gpus: 1, time: 92h}
