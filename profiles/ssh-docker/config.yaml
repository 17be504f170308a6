# A pool of servers reached by SSH and Docker. Its hosts and image are in config/sites.yaml.
executor: cluster-generic
# These are expgrid's workflow/scripts/submit.sh and status.sh, where they are installed.
cluster-generic-submit-cmd: sh "$EXPGRID_BRIDGE/submit.sh" pool
cluster-generic-status-cmd: sh "$EXPGRID_BRIDGE/status.sh"
# Ctrl-C leaves containers running; `expgrid cancel` stops them.
cluster-generic-cancel-cmd: /bin/true
# The status script only reads files, so it needs no rate limit.
max-status-checks-per-second: 10000
# The most tasks queued or running at once. A site's max_jobs can lower it.
jobs: 200
