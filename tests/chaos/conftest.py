from collections import Counter


def pytest_terminal_summary(terminalreporter):
    reports = (*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed"))
    facts = [fact for report in reports for fact in report.user_properties]
    if tally := Counter(value for key, value in facts if key == "fault"):
        starts = sum(value for key, value in facts if key == "starts")
        terminalreporter.section(f"{tally.total()} faults, {starts} starts of a command")
        for kind, count in sorted(tally.items()):
            terminalreporter.line(f"{count:4} {kind.replace('_', ' ')}")
