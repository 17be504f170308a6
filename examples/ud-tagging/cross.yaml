# Every tagger, trained on `lang` and scored on `target`. From the project root:
#   snakemake --configfile examples/ud-tagging/cross.yaml
# Keep `experiments` and `train` equal to those of config.yaml, and no model is trained twice.
axes:
  lang: [UD_Marathi-UFAL, UD_Telugu-MTG, UD_Uyghur-UDT, UD_Wolof-WTB]  # folders under data/ud/
  target: [UD_Marathi-UFAL, UD_Telugu-MTG, UD_Uyghur-UDT, UD_Wolof-WTB]
replicas: 3

experiments:
  majority:
    params: {tagger: majority}
    stages: {train: {curves: {}}}  # it has no epochs
  perceptron:
    params: {tagger: perceptron, epochs: 10}
  bilstm:
    params: {tagger: bilstm, epochs: 20}

overrides:
  - when: {experiment: bilstm}
    resources: {train: {gpus: 1}}

stages:
  train:
    per: [experiment, lang, replica]  # one model serves every target
    inputs:
      - data/ud/{lang}/*.conllu
      - examples/ud-tagging/train.py
      - examples/ud-tagging/tagger.py
      - examples/ud-tagging/treebank.py
      - examples/ud-tagging/{tagger}*.py  # editing one tagger retrains no other
    command: >-
      {python} examples/ud-tagging/train.py
      --treebank data/ud/{lang} --out {dir} --seed {seed} {args}
    env: {OMP_NUM_THREADS: 1}
    outputs: [tagger.json]
    curves: {epoch: '^epoch (\d+):', dev_upos: ': dev (\S+)'}  # in standard output
    resources: {cpus: 1, time: 2h}
    slices: 5
  eval:
    inputs:
      - data/ud/{target}/*.conllu
      - examples/ud-tagging/evaluate.py
      - examples/ud-tagging/tagger.py
      - examples/ud-tagging/treebank.py
      - examples/ud-tagging/{tagger}*.py
    command: >-
      {python} examples/ud-tagging/evaluate.py
      --model {train} --treebank data/ud/{target} --out {dir}
    env: {OMP_NUM_THREADS: 1}
    outputs: [metrics.json]
    resources: {cpus: 1, time: 30m}

report: {metric: test_upos, lower_is_better: false, select_on: dev_upos}
