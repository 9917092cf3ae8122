# Snakemake loads this profile automatically.
# A run holds a lock on work/ that ends with its process, so nothing is left to unlock.
nolock: true
rerun-incomplete: true
# Paths contain hashes of the settings and the code, so other triggers would add nothing.
rerun-triggers: mtime
show-failed-logs: true
scheduler: greedy
quiet: host
