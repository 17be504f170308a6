usage:
  mandatory-flags:
    desc: >-
      Install the package first: pip install .
      Then add --profile slurm, oar, ssh-docker or custom to run anywhere but on this machine.
    flags: ""
  software-stack-deployment:
    conda: false
    apptainer: false
    apptainer+conda: false
  report: true
