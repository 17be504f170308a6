"""How the hook gets into a command's Pythons."""

from __future__ import annotations

import shlex

from expgrid.runner.code.scripts import Scripts
from expgrid.runner.code.workdir import workdir_of
from expgrid.store.execution import Execution
from expgrid.store.record_schema import TaskFile

# The programs that hook/wrapper.sh can stand before.
PYTHONS = ("python", "python3", "torchrun")
TOOLS = ("cp", "rsync", "rm", "tar", "find")

# hook/sitecustomize.py explains the /. and grid/script.py uses EXPGRID_FIRST.
_LOAD = """EXPGRID_FIRST=
if [ -z "${EXPGRID_KEEPS_PATH-}" ]; then
    EXPGRID_FIRST=$EXPGRID_HOOK:
    export PYTHONPATH="$EXPGRID_FIRST${PYTHONPATH:-$EXPGRID_HOOK/.}"
fi
for expgrid_name in ${EXPGRID_WRAPS-} %s; do
    ! command -v $expgrid_name >/dev/null || PATH=$EXPGRID_HOOK/bin/$expgrid_name:$PATH
done
"""


def hook_lines(execution: Execution, task: TaskFile) -> str:
    """For the top of command.sh, which no site's setup or wrapper can undo."""
    variables = {
        "HOOK": task["hook"],
        "TRACE": execution.trace,
        "PROJECT": task["project"],
        "WORKDIR": workdir_of(execution, task),
        "RESULTS": execution.results,
    }
    exports = (f"export EXPGRID_{name}={shlex.quote(value)}" for name, value in variables.items())
    return "\n".join([*exports, _LOAD % " ".join(TOOLS if task.get("snapshot") else ())])


def hook_variables(scripts: Scripts) -> dict[str, str]:
    """Wrappers carry the hook where the user's shell text has its own use for PYTHONPATH."""
    is_wrapped = scripts.sets_python_path or scripts.reads_python_path
    return {
        "EXPGRID_WRAPS": " ".join(PYTHONS) if is_wrapped else "",
        "EXPGRID_KEEPS_PATH": "1" if scripts.reads_python_path else "",
    }
