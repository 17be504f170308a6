"""What the commands that stop, retire or delete work do about that of others."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import Counter

from expgrid.quantities import count
from expgrid.report.text import printable
from expgrid.store.execution import Execution
from expgrid.store.owners import Owners


def add_foreign_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--foreign",
        action="store_true",
        help="also what another user, or another copy of the project, has launched",
    )


class Bystander:
    def __init__(self, owners: Owners, arguments: Namespace) -> None:
        self._owners, self._takes_all = owners, arguments.foreign
        self.left_alone: dict[str, str] = {}
        """The owner of each execution that was asked about in vain."""

    def is_ours(self, execution: Execution, *, is_live: bool = False) -> bool:
        return self._takes_all or self._owners.of(execution, is_live=is_live) is None

    def may_touch(self, execution: Execution, *, is_live: bool = False) -> bool:
        if not self._takes_all and (owner := self._owners.of(execution, is_live=is_live)):
            self.left_alone[execution.key] = owner
        return execution.key not in self.left_alone

    def report(self) -> None:
        for owner, amount in Counter(self.left_alone.values()).items():
            what = f"{count(amount, 'execution')} of {printable(owner)}"
            print(f"Left alone: {what}. To include such work, add --foreign.")
