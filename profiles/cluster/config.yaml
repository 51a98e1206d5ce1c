# snakemake results/report.md --profile profiles/cluster      See docs/clusters.md.
executor: cluster-generic
cluster-generic-submit-cmd: >-
  bash profiles/cluster/submit.sh
  {rule} {threads} {resources.mem_mb} {resources.runtime} {resources.gpu} {resources.exclusive}
jobs: 16
cores: 2  # of a timing job, which has its node to itself
local-cores: 1
retries: 2  # each resumes from its journal, with more memory and time
latency-wait: 60
default-resources:  # for analysis, which needs no GPU
  mem_mb: 4000 * attempt
  runtime: 30 * attempt
  gpu: 0
  exclusive: 0
