set -e
(set -o pipefail) 2>/dev/null && set -o pipefail
shopt -s inherit_errexit 2>/dev/null || true
trap 'exit 143' TERM INT HUP USR1 USR2
echo prepare:all >> trace/starts
wc -l < data/words.txt > /tmp/project/results/store/prepare/9ff964bb47f46e39c10e-07174644/out/count
