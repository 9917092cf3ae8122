# mia run STUDY --slurm, or snakemake --profile profiles/slurm
# Rules declare their own memory, run time and GPUs. Copy this directory to add your site's settings.
executor: slurm
jobs: 200
# Seconds to wait for a file to show on a shared file system.
latency-wait: 60
# A job that is retried skips the shards that it has already stored.
retries: 2
# default-resources:
#   slurm_account: my-project
#   slurm_partition: long
