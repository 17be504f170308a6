# Used only under `snakemake --sdm conda`, as the environment that local commands start in.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bash
  - python >=3.11
