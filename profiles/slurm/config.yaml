# snakemake results/report.md --profile profiles/slurm      See docs/clusters.md.
executor: slurm
jobs: 16
cores: 2  # of a timing job, which has its node to itself
local-cores: 1
retries: 2  # each resumes from its journal, with more memory and time
latency-wait: 60
slurm-status-command: squeue  # works without accounting
slurm-init-seconds-before-status-checks: 5
default-resources:  # for analysis, which needs no GPU
  mem_mb: 4000 * attempt
  runtime: 30 * attempt
  # slurm_account: my-account
  # slurm_partition: "'gpu' if threads > 1 else 'cpu'"  # only timing jobs have more than one thread
# set-resources:
#   measure_speculation: {mem_mb: 64000, runtime: 240}
