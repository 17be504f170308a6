echo "eval:$1" >> trace/starts
echo "{\"score\": $(cat "$2")}"
# An edit that changes no score.
