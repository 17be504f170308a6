#!/bin/sh
echo "train:${2#bin/}" >> trace/starts
echo "$SEED $*" >> "$2/model"
[ ! -e "trace/fail.${2#bin/}" ]
