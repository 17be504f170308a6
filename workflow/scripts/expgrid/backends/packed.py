"""Tasks that wait for a pack, or run in one. Their tickets tell which jobs speak for them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from expgrid.backends.answers import JobStatus, Submitted
from expgrid.store import packs
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Submission
from expgrid.store.tickets import Ticket, TicketQueue

_MOST_PACKS_LOST = 3
"""In a row under one task, which may be what brings them down."""


def is_packed(submission: Submission) -> bool:
    return "queue" in submission


class QueueView:
    """One queue's tickets, listed before the scheduler is asked about its packs."""

    def __init__(self, queue: TicketQueue, submitted: Sequence[Submitted]) -> None:
        self._queue, self._submitted = queue, submitted
        self._tickets = {ticket.token: ticket for ticket in queue.tickets()}
        unfinished = packs.unfinished_packs(submitted[0][0].results, queue.name)
        self.packs = [(pack, own) for pack in unfinished if (own := pack.submission())]

    def statuses(self, jobs: Mapping[str, JobStatus]) -> Iterator[tuple[str, JobStatus]]:
        """By execution key, as `jobs` are."""
        by_id = {pack.id: jobs[pack.key] for pack, _ in self.packs}
        waiting = self._of_those_waiting(by_id.values())
        for execution, submission in self._submitted:
            if (ticket := self._tickets.get(submission["token"])) is None:
                status = JobStatus("ended", detail="no pack has it", outcome="preempted")
            elif ticket.pack:
                status = _of_one_taken(execution, ticket, by_id.get(ticket.pack))
            else:
                status = waiting
            yield execution.key, status

    def _of_those_waiting(self, jobs: Iterable[JobStatus]) -> JobStatus:
        first = {job.state: job for job in reversed(list(jobs))}
        if "running" in first:
            return JobStatus("queued", detail="waiting for its turn in a pack")
        if job := first.get("queued") or first.get("unknown"):
            return JobStatus(job.state, job.id, detail=job.detail)
        if self._queue.is_tended():
            return JobStatus("queued", detail="waiting for a pack to be submitted")
        return JobStatus("ended", detail="no pack is left for it")


def by_queue(submitted: Iterable[Submitted]) -> Iterator[tuple[TicketQueue, list[Submitted]]]:
    groups = defaultdict(list)
    for pair in submitted:
        if is_packed(pair[1]):
            groups[pair[1]["queue"]].append(pair)
    return ((TicketQueue.of(*group[0]), group) for group in groups.values())


def take_back(submitted: Iterable[Submitted]) -> list[Execution]:
    """Remove the tickets of those that wait. Returns them: no pack can start them any more."""
    withdrawn = []
    for queue, group in by_queue(submitted):
        with suppress(OSError):
            waiting = {ticket.token: ticket for ticket in queue.tickets() if not ticket.pack}
            for execution, submission in group:
                if (ticket := waiting.get(submission["token"])) and queue.remove(ticket):
                    withdrawn.append(execution)
    return withdrawn


def sweep(queue: TicketQueue) -> list[Ticket]:
    """Remove the tickets that are spent. Returns the others."""
    kept = []
    for ticket in queue.tickets():
        is_current = (execution := queue.execution(ticket)) and not ticket.is_spent(execution)
        if is_current or not queue.remove(ticket):
            kept.append(ticket)
    return kept


def _of_one_taken(execution: Execution, ticket: Ticket, job: JobStatus | None) -> JobStatus:
    job = job or JobStatus("ended", detail="its pack has ended")
    if ticket.is_dropped:
        return JobStatus("ended", job.id, detail="its runner kept failing", outcome="lost")
    if job.state != "ended":
        return JobStatus(job.state, job.id, job.host, job.detail)
    if job.outcome != "preempted" and _has_lost_packs_before(execution):
        detail = f"{_MOST_PACKS_LOST} packs in a row were lost while it ran; {job.detail}"
        return JobStatus(
            "ended", job.id, job.host, detail, "oom" if job.outcome == "oom" else "lost"
        )
    return JobStatus("ended", job.id, job.host, job.detail, "preempted")


def _has_lost_packs_before(execution: Execution) -> bool:
    history = record["history"] if (record := execution.record()) else []
    earlier = [
        execution.sibling(f"{packs.STAGE}/{attempt['pack']}").record()
        for attempt in history[-_MOST_PACKS_LOST:-1]
        if "pack" in attempt and attempt["outcome"] == "preempted"
    ]
    lost = [pack for pack in earlier if pack and pack["reason"] in ("lost", "oom", "exit")]
    return len(lost) + 1 == _MOST_PACKS_LOST
