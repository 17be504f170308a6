echo "train:$1" >> trace/starts
echo "$1"
