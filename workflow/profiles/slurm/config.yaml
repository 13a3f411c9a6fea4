# Each subject is one job. Its memory and time follow from its scans, and double with each retry.
executor: slurm
jobs: 100
retries: 2
latency-wait: 30
default-resources:
  mem_mb: 3000
  runtime: 15
