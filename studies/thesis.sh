#!/bin/sh
# thesis.sh STUDY... is `hvna thesis STUDY...`.
exec hvna thesis "$@"
