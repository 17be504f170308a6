"""Give an attempt its variables, and start it on its one host or on several."""

from __future__ import annotations

import json
import os
import shlex

from expgrid.runner import world
from expgrid.runner.command import Command, NotStarted
from expgrid.runner.node import Node
from expgrid.runner.remote_attempt import RemoteAttempt
from expgrid.runner.spread.protocol import AGENT, RELAY, Peer
from expgrid.store.execution import Execution


def attempt_variables(
    execution: Execution, workdir: str, number: int, mem: int | None
) -> dict[str, str]:
    return {
        "PWD": workdir,
        "EXPGRID_DIR": execution.out,
        "EXPGRID_ATTEMPT": str(number),
        "EXPGRID_MEM_MB": str(mem or ""),
    }


def on_one_host(node: Node, gpus: list[str], port: int) -> dict[str, str]:
    return world.variables(node.execution.id, port) | _variables(node, Peer(node.host(), gpus, []))


def spawn(
    node: Node, gpus: list[str], port: int, common: dict[str, str], seconds: float
) -> tuple[Command | RemoteAttempt, list[str]]:
    """Returns it with its hosts. It waits for `proceed`. May raise NotStarted."""
    execution, task, nodes = node.execution, node.task, node.task.get("nodes", 1)
    if nodes == 1:
        return node.spawn(on_one_host(node, gpus, port) | common, seconds), [node.host()]

    peers, address = node.peers(gpus, [*AGENT, execution.path]), node.address()
    if len(peers) != nodes:
        raise NotStarted(f"it asked for {nodes} nodes, but its job has {len(peers)}")
    hosts = []
    for rank, peer in enumerate(peers):
        place = world.variables(execution.id, port, nodes=nodes, rank=rank, address=address)
        hosts.append((peer.host, peer.line, place | _variables(node, peer) | common))
    # The task's own variables, such as PYTHONPATH, are not for the relay's Python.
    env = os.environ | {"PWD": task["project"]}
    with open(os.memfd_create("plan"), "w") as plan:  # it may be long, and hold secrets
        json.dump([os.getpid(), execution.file("exit"), task["grace"], hosts], plan)
        plan.seek(0)
        script = f"exec {shlex.join(RELAY)} <&{plan.fileno()}"
        command = Command.spawn(execution, task, env, (plan.fileno(),), script)
    return command, [peer.host for peer in peers]


def _variables(node: Node, peer: Peer) -> dict[str, str]:
    if (env := node.execution.env(node.task)) is None:
        raise NotStarted("the site's env for it is gone, or is another user's; launch again")
    variables = env | {"EXPGRID_HOST": peer.host}
    if peer.gpus is not None:
        variables |= node.environment(peer.gpus) | {"EXPGRID_GPU_IDS": ",".join(peer.gpus)}
    return variables
