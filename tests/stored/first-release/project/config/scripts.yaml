# Imported from todo. A script is known by its checksum, so renaming one repeats nothing. After
# editing one, import again.

params: {finished: Training complete}

experiments:
  array_0: {params: {script: [375f255e13ef, 0]}}
  array_1: {params: {script: [375f255e13ef, 1]}}
  plain: {params: {script: 0e3eec57e701}}

overrides:
  - when: {experiment: [plain]}
    resources:
      train: {time: '1:00:00'}

stages:
  train:
    command: |
      {python} -m expgrid.importers.run_script {dir} todo {script}
      if grep -qF -e {finished} {dir}/../stdout.log {dir}/../stderr.log; then
        touch {dir}/finished
      fi
    outputs: [finished]
    resources: {gpus: 1, time: 3h}
    slices: 5
