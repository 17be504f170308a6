# One epoch in each slice.
echo "train:$1" >> trace/starts
[ ! -e "trace/fail.$1" ] || exit 3
[ ! -e "trace/hold.$1" ] || [ ! -e "$2/checkpoint" ] || exec sleep 600
echo epoch >> "$2/checkpoint"
[ "$(wc -l < "$2/checkpoint")" -lt "$4" ] || echo "$3$(wc -l < "$2/checkpoint")" > "$2/model"
