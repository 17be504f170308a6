"""The name under which runners of release 0.1 start the orphan killer, also after an upgrade."""

from expgrid.runner.orphan_killer import main

main()
