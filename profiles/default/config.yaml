# Snakemake's `code` trigger goes by a script's age, so a reinstall would rerun everything.
# Each rule's `code` param follows the syntax trees instead.
rerun-triggers: [mtime, params, input, software-env]
# A touched table reruns nothing, up to this size.
max-checksum-file-size: 1GB
# A killed run is picked up by the same command. The workflow holds a lock that dies with it.
rerun-incomplete: true
nolock: true
scheduler: greedy
quiet: [reason]
