# Imported from commands.txt.

experiments:
  line_first-18fa1d: {params: {line: sh line.sh first}}
  line_second-769317: {params: {line: sh line.sh second}}

stages:
  train:
    command: '{line:raw}'
    resources: {gpus: 1}
