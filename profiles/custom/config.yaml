# Grid Engine, PBS, LSF or any other scheduler. Which one is set in config/sites.yaml.
executor: cluster-generic
# These are expgrid's workflow/scripts/submit.sh and status.sh, where they are installed.
cluster-generic-submit-cmd: sh "$EXPGRID_BRIDGE/submit.sh" custom
cluster-generic-status-cmd: sh "$EXPGRID_BRIDGE/status.sh"
# Ctrl-C leaves jobs running; `expgrid cancel` deletes them.
cluster-generic-cancel-cmd: /bin/true
# The status script only reads files, so it needs no rate limit.
max-status-checks-per-second: 10000
# The most tasks queued or running at once. A site's max_jobs can lower it.
jobs: 200
