#!/usr/bin/env bash
# Submits one job and prints its id. This is PBS Pro's spelling: put your scheduler's here.
set -euo pipefail
rule=$1 cpus=$2 memory_mb=$3 minutes=$4 gpus=$5 exclusive=$6 script=$7

select="select=1:ncpus=$cpus:mem=${memory_mb}mb"
((gpus == 0)) || select+=":ngpus=$gpus"
place=$( ((exclusive)) && echo excl || echo shared)
mkdir -p results/logs/cluster
qsub -N "$rule" -V -j oe -o results/logs/cluster/ -l "$select" -l "place=$place" -l "walltime=$((minutes * 60))" "$script"
