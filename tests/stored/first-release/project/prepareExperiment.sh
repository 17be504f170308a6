#!/bin/sh
echo "prepare:$3" >> trace/starts
cp -r "$2" "bin/$3"
