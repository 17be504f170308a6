experiments:
  a: {params: {size: 1}}
  b: {params: {size: 2}}
stages:
  prepare:
    per: []
    inputs: [data]
    command: |
      echo prepare:{run} >> trace/starts
      wc -l < data/words.txt > {dir}/count
  train:
    command: |
      echo {run} >> trace/starts
      echo {size}$(cat {prepare}/count) > {dir}/model
      echo trained {experiment}
    outputs: [model]
  eval:
    command: |
      echo eval:{run} >> trace/starts
      printf '{"score": %s}\n' "$(cat {train}/model)" > {dir}/metrics.json
  best:
    per: []
    command: |
      echo best:{run} >> trace/starts
      for folder in {eval}; do cat "$folder/metrics.json"; done | sort | tail -n 1 > {dir}/best.json
