"""Folded nodes as DOT, as Mermaid, or through Graphviz as a picture."""

from __future__ import annotations

import html
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Sequence

from expgrid.errors import UserError
from expgrid.report.dag.fold import Node
from expgrid.report.states import COLOURS, shares

INSTALL_GRAPHVIZ = "apt install graphviz, brew install graphviz or conda install graphviz"
_NARROWEST_BAR = 80
_POINTS_PER_CHARACTER = 4.7
_DURING = 'style=dashed, arrowhead=none, label="during", fontname="Helvetica", fontsize=9'
_TINT = 0.14
_PATIENCE_SECONDS = 300


def as_dot(nodes: Sequence[Node]) -> str:
    lines = [
        "digraph expgrid {",
        '  graph [rankdir=LR, bgcolor=white, pad=0.15, nodesep=0.14, ranksep=0.8, tooltip=" "]',
        '  node [shape=box, style="rounded,filled", fontname="Helvetica", fontsize=11,',
        '        fontcolor="#1c2128", penwidth=1.2, margin="0.1,0.05", tooltip=" "]',
        '  edge [color="#8c959f", arrowsize=0.6, headport=w]',
    ]
    longest: dict[str, int] = defaultdict(int)  # so that the nodes of a stage are equally wide
    for node in nodes:
        longest[node.stage] = max(longest[node.stage], *map(len, node.facts))
    for node in nodes:
        colours = f'color="{COLOURS[node.state]}", fillcolor="{_tint(node)}"'
        width = max(round(longest[node.stage] * _POINTS_PER_CHARACTER), _NARROWEST_BAR)
        size, label = f"width={(width + 20) / 72:.2f}", _dot_label(node, width)
        lines.append(f"  {node.id} [{colours}, {size}, label=<{label}>]")
    lines += [f"  {need.id} -> {node.id}" for node in nodes for need in node.needs]
    for node in nodes:
        lines += [f"  {trainer.id} -> {node.id} [{_DURING}]" for trainer in node.during]
    return "\n".join([*lines, "}\n"])


def _dot_label(node: Node, width: int) -> str:
    # In SVG the name is a text of its own, and browsers drop a plain space at the start of one.
    name = f"&#160;{_dot_text(node.name)}" if node.name else ""
    rows = [f"<b>{_dot_text(node.stage)}</b>{name}"]
    rows += [f'<font point-size="9">{_dot_text(fact)}</font>' for fact in node.facts]
    if len(node.units) > 1:
        cells = "".join(
            f'<td width="{width}" height="5" bgcolor="{COLOURS[state]}"></td>'
            for state, width in shares(node.states, width)
        )
        size = f'align="left" fixedsize="true" width="{width}" height="5"'
        bar = f'<table {size} border="0" cellspacing="0" cellpadding="0"><tr>{cells}</tr></table>'
        rows.append(bar)
    # Centred text would drift wherever the viewer's font is not the one that Graphviz measured.
    body = "".join(f'<tr><td align="left" width="{width}">{row}</td></tr>' for row in rows)
    return f'<table border="0" cellspacing="0" cellpadding="1">{body}</table>'


def _dot_text(text: str) -> str:
    return html.escape(text.replace("\\", "\\\\"))  # Graphviz expands \N and \G here too


def as_mermaid(nodes: Sequence[Node]) -> str:
    lines = ["flowchart LR"]
    for node in nodes:
        title = f"<b>{_mermaid_text(node.stage)}</b> {_mermaid_text(node.name)}".strip()
        label = "<br>".join([title, *map(_mermaid_text, node.facts)])
        lines.append(f'  {node.id}["{label}"]:::{node.state}')
    lines += [f"  {need.id} --> {node.id}" for node in nodes for need in node.needs]
    lines += [f"  {trainer.id} -. during .- {n.id}" for n in nodes for trainer in n.during]
    for state, node in {node.state: node for node in nodes}.items():
        lines.append(f"  classDef {state} fill:{_tint(node)},stroke:{COLOURS[state]},color:#1c2128")
    return "\n".join(lines) + "\n"


def _mermaid_text(text: str) -> str:
    """Labels are read as HTML and as Markdown; a numbered character is neither."""
    return re.sub(r"[^\w .,()+-]|(?<![^\W_])_|_(?![^\W_])", lambda m: f"#{ord(m[0])};", text)


def _tint(node: Node) -> str:
    channels = bytes.fromhex(COLOURS[node.state][1:])
    return "#" + bytes(round(255 - _TINT * (255 - channel)) for channel in channels).hex()


def has_graphviz() -> bool:
    return shutil.which("dot") is not None


def as_picture(nodes: Sequence[Node], kind: str) -> bytes:
    if not has_graphviz():
        raise UserError(
            f"{kind.upper()} needs Graphviz's `dot`: {INSTALL_GRAPHVIZ}. "
            "A .dot or .mmd (Mermaid) file needs nothing."
        )
    command = ["dot", f"-T{kind}", *(["-Gdpi=144"] if kind == "png" else [])]
    try:
        done = subprocess.run(
            command, input=as_dot(nodes).encode(), capture_output=True, timeout=_PATIENCE_SECONDS
        )
    except subprocess.TimeoutExpired:
        problem = f"Graphviz did not finish with {len(nodes):,} nodes"
        raise UserError(f"{problem}; name fewer tasks, or fewer coordinates in --by") from None
    if done.returncode:
        raise UserError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
