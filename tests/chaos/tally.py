"""tally.py REPORT...: a table of the faults that struck, from one JUnit report per column."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

SUMS = {"starts": "starts of a command", "ends": "of those, stopped near a pack's end"}


def values(report, name):
    return [entry.get("value") for entry in report.iterfind(f".//property[@name='{name}']")]


def rounds_passed(report):
    rounds = [case for case in report.iter("testcase") if "test_round" in case.get("name")]
    passed = sum(all(part.tag == "properties" for part in round_) for round_ in rounds)
    return f"{passed} of {len(rounds)}"


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |")


def main(paths):
    reports = [ElementTree.parse(path) for path in paths]
    counts = [Counter(values(report, "fault")) for report in reports]
    total = sum(counts, Counter())
    row("", *(Path(path).stem for path in paths), "all")
    print("|---|" + "--:|" * (len(paths) + 1))
    for kind in sorted(total):
        row(kind.replace("_", " "), *(count[kind] or "" for count in counts), total[kind])
    row("**faults**", *(count.total() for count in counts), total.total())
    for name, title in SUMS.items():
        sums = [sum(map(int, values(report, name))) for report in reports]
        row(title, *(number or "" for number in sums), sum(sums))
    row("**rounds that passed**", *map(rounds_passed, reports), "")


if __name__ == "__main__":
    main(sys.argv[1:])
