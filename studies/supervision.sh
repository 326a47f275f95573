#!/bin/sh
# supervision.sh NAME SEEDS [KEY=VALUE...] is `hvna supervision --name NAME --seeds SEEDS -S KEY=VALUE...`.
[ $# -ge 2 ] || { echo 'usage: supervision.sh NAME "SEEDS" [KEY=VALUE...]' >&2; exit 2; }
name=$1 seeds=$2
shift 2
for setting in "$@"; do
  set -- "$@" -S "$setting"
  shift
done
exec hvna supervision --name "$name" --seeds "$seeds" "$@"
