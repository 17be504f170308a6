"""What a site's purge of scratch does to finished tasks."""

import re
import shlex

# From expgrid's last look at a file to the command's reading it. No check can cover that gap.
_BLIND_SECONDS = 3


def _files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def purge_a_file(round_):
    """One that holds no result, such as a record, and one of a search's. It excuses nothing."""

    def untouched():
        return sorted(round_.finished.keys() - round_.purged, key=round_.finished.get)

    if not untouched():
        round_.release(round_.victim()[0].task)
    folder = round_.dice.choice(round_.wait(untouched, "a finished task"))
    round_.purged.add(folder)
    results = set(folder.glob("out/*.json"))
    any_other = round_.dice.choice([path for path in _files(folder) if path not in results])
    path = round_.dice.choice([folder / "record.json", any_other])
    round_.note(f"  {round_.finished[folder]} {path.name}")
    path.unlink(missing_ok=True)
    store = round_.root / "results/store"
    if of_search := sorted([*store.glob(".draws/*.json"), *store.glob(".scores/*.json")]):
        round_.dice.choice(of_search).unlink(missing_ok=True)


def purge_an_input(round_):
    """One of `prepare`'s two outputs, or all of its files. Only it may run again, as advised."""
    round_.victim()
    (folder,) = (folder for folder, task in round_.finished.items() if task == "prepare/all")
    doomed = round_.dice.choice([[folder / "out/rest.json"], _files(folder)])
    round_.note(f"  {len(doomed)} files")
    round_.fail_new_commands("all", _BLIND_SECONDS)
    for path in doomed:
        path.unlink(missing_ok=True)
    round_.pause(_BLIND_SECONDS, _BLIND_SECONDS)
    round_.let_one_end()  # a trainer that takes its GPU now would learn from half the data
    round_.pause(3, 1)
    _follow_the_advice(round_)
    round_.write_off(folder)


def _follow_the_advice(round_):
    """A command that another fault has hit is given again."""

    def succeeds(*command):
        return round_.project.run(*command, code=None).code == 0

    def advice():
        return re.search(r"^ *(expgrid remake.*)$", round_.launch.text, re.MULTILINE)

    def is_remade():
        round_.launch.kill()
        if not succeeds("expgrid", "cancel"):  # `remake` asks for that while tasks are live
            return False
        round_.relaunch()
        round_.wait(lambda: not round_.is_controlled(), "a refusal", relaunching=False)
        return (found := advice()) and succeeds(*shlex.split(found[1]))

    with round_.hurting():
        round_.wait(is_remade, "advice that works", relaunching=False)


BOTH = (purge_a_file, purge_an_input)
