"""Leads a team through its rounds: starts the members, and cues workers to start and stop."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from expgrid.errors import UserError
from expgrid.gpus.forecast import Shortage
from expgrid.runner.command import Command, NotStarted
from expgrid.runner.lease_keeper import LeaseKeeper
from expgrid.runner.member_launch import Started
from expgrid.runner.node import node_for
from expgrid.runner.provenance import Provenance
from expgrid.runner.team.round import Round
from expgrid.store import verdict
from expgrid.store.execution import Execution
from expgrid.store.lateness import submission_seen_by
from expgrid.store.lease import Lease
from expgrid.store.team import Member, Team, give_cue
from expgrid.store.verdict import needs_more_memory

_TICK_SECONDS = 0.2
_GPU_PAUSE_SECONDS = 2


class TeamLeader:
    def __init__(self, execution: Execution, token: str | None) -> None:
        team = Team.of(execution)
        assert team
        self._execution, self._team, self._token = execution, team, token
        self._keeper = LeaseKeeper(
            Lease(team.folder), execution.task()["label"], token, _TICK_SECONDS
        )

    def run(self) -> int:
        if self._keeper.begin(submission_seen_by(self._execution, self._token)) is None:
            return 1
        try:
            # The members of an earlier team leader stop by themselves, now that it is replaced.
            while any(e.lease().holder().is_beating() for e in self._team.executions):
                self._keeper.sleep(_TICK_SECONDS)
            while self._team.may_continue() and not self._keeper.is_stopping:
                if self._has_its_resources(members := self._team.unfinished()):
                    self._play_round(members)
                if self._token is not None and self._team.may_continue():
                    return self._request_next_attempt()
            if not self._team.may_continue():
                self._team.wind_up()
            return int(bool(self._team.unfinished()))
        finally:
            self._keeper.end()

    def _has_its_resources(self, members: list[Member]) -> bool:
        """One answer covers the whole job."""
        try:
            if member := next((member for member in members if member.task["gpus"]), None):
                node_for(member.execution, member.task).confirm_gpus()
            for trainer in (member for member in members if not member.trainers):
                node_for(trainer.execution, trainer.task).confirm_time()
        except NotStarted as refusal:
            for member in members:
                record = member.execution.required_record()
                if refusal.is_final:
                    verdict.conclude(member.execution, record, member.task, "submit", str(refusal))
                else:
                    record["handed_back"] = self._token
                    member.execution.save(record)
            return False
        return True

    def _play_round(self, members: list[Member]) -> None:
        for member in members:
            give_cue(member.execution, None)
        this_round = Round(members)
        started = self._start(members)
        while True:
            running = [each for each in started if each.process.poll() is None]
            with suppress(OSError):  # the members go on through an outage, and so do we
                this_round.cue(
                    {m.execution.key for each in running for m in each.members},
                    is_stopping=self._keeper.is_stopping,
                )
            if not running:
                break
            self._keeper.sleep(_TICK_SECONDS)
        self._keeper.await_folder()
        for member in members:  # a worker whose supervisor was killed must not outlive its trainer
            record = member.execution.record()
            if member.trainers and record and record["state"] == "running":
                if leader := record["history"][-1]["process"]:
                    Command(leader).strike()
                Provenance(member.execution, member.task).conclude(record, "lost", "it was killed")
        if started and not this_round.has_had_effect() and not self._keeper.is_stopping:
            raise UserError(f"{members[0].task['label']}: its team could not be started")

    def _start(self, members: list[Member]) -> list[Started]:
        longest = max(members, key=lambda member: member.task["time"] or 0)
        node = node_for(longest.execution, longest.task)
        env = os.environ | {
            "EXPGRID_JOB_ID": node.job_id() or "",
            "EXPGRID_JOB_END": str(time.time() + node.seconds_left()),
        }
        said = ""
        while isinstance(started := node.start_members(members, self._token or "", env), Shortage):
            if started.text != said:
                self._keeper.say(f"waiting for {(said := started.text)}")
            self._keeper.wait_while(lambda: not self._keeper.is_stopping, _GPU_PAUSE_SECONDS)
            if self._keeper.is_stopping or not self._team.may_continue():
                return []
        return started

    def _request_next_attempt(self) -> int:
        """A trainer that needs more memory speaks for the team, since it needs a new job."""
        records = [(m, r) for m in self._team.unfinished() if (r := m.execution.record())]
        member, record = max(records, key=lambda pair: needs_more_memory(pair[1]))
        self._keeper.end()
        node = node_for(member.execution, member.task)
        return node.request_next_attempt(record, was_preempted=self._keeper.is_stopping)
