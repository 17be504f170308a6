#!/bin/sh
echo "eval:${2#bin/}" >> trace/starts
cat "$2/machine" "$2/model"
