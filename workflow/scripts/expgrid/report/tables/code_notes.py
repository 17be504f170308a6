"""What a table says about how its numbers were made."""

from __future__ import annotations

from collections.abc import Iterator

from expgrid.errors import abridge
from expgrid.report.samples import Sample
from expgrid.report.tables.pivot import Pivot

DIFFERENT_CODE, OUTDATED, TROUBLED = MARKS = "‡", "§", "¶"
_MOST_NAMES = 8


def code_marks(sample: Sample) -> str:
    is_mixed = sample.differences.names or sample.mixed
    marks = zip(MARKS, (is_mixed, sample.outdated, sample.troubled), strict=True)
    return "".join(mark for mark, applies in marks if applies)


def code_notes(pivot: Pivot) -> Iterator[str]:
    samples, overall = pivot.compared, pivot.differences
    files = {path for sample in samples for path in sample.differences.files}
    packages = {package for sample in samples for package in sample.differences.packages}
    mixed = {name for sample in samples for name in sample.mixed}
    troubled = {name for sample in samples for name in sample.troubled}
    remarks = {
        "Not read": {cause for sample in samples for cause in sample.unread},
        f"{OUTDATED} Outdated, by changes to": {path for s in samples for path in s.outdated},
        f"{DIFFERENT_CODE} Replicas ran different scripts": files,
        f"{DIFFERENT_CODE} Replicas ran different package releases": packages,
        f"{DIFFERENT_CODE} Slices of one task ran different code": mixed,
        f"{TROUBLED} Crashed, was killed or saved nothing after the warning": troubled,
        "These results ran different code": {*overall.files} - files - mixed,
        "These results ran different package releases": {*overall.packages} - packages - mixed,
    }
    for words, names in remarks.items():
        if names:
            yield f"{words}: {abridge(sorted(names), _MOST_NAMES)}."
    if overall.has_gaps:
        yield "Not all the code of these results is on record; see `expgrid status`."
    yield from filter(None, (pivot.remark, pivot.absence))
