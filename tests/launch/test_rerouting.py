"""Which failures are put down to a host. tests/promises has the same on real clusters."""

import random
from pathlib import Path

import pytest

from harness.simulated_cluster import BEFORE_THE_RUNNER, REFUSED_BY_THE_RUNNER, SimulatedCluster

TRAINING, CRASH = (200, 0), (1, 1)
TWO_HOSTS, MANY_HOSTS = {"n1": 4, "n2": 4}, {f"n{number}": 4 for number in range(1, 9)}


@pytest.fixture
def launch(project, monkeypatch):
    def run(places, fate, experiments="ab", replicas=6, retries=0, **more):
        listed = ", ".join(f"{name}: {{params: {{model: {name}}}}}" for name in experiments)
        project.grid(f"""
            replicas: {replicas}
            experiments: {{{listed}}}
            stages:
              train: {{command: "fit {{model}} {{seed}}", retries: {retries}}}
        """)
        monkeypatch.chdir(project.root)
        return SimulatedCluster(monkeypatch, places, fate, **more).run()

    return run


def bad(*hosts, how=CRASH):
    return lambda run, host, now: how if host in hosts else TRAINING


def buggy(experiments):
    return lambda run, host, now: CRASH if run[0] in experiments else TRAINING


@pytest.mark.parametrize(("experiments", "replicas"), [("ab", 12), ("abcdefghijkl", 1)])
def test_a_bad_host_is_named_long_before_any_training_ends(launch, experiments, replicas):
    cluster = launch(TWO_HOSTS, bad("n1"), experiments, replicas)
    assert (cluster.named(), cluster.failed()) == (["n1"], [])
    assert cluster.named_at() < 100


def test_jobs_that_were_queued_already_keep_off_it(launch):
    cluster = launch({"n1": 3, "n2": 4}, bad("n1", how=(20, 1)), "a", 24)
    named_at = cluster.named_at()
    there = [
        a for run in cluster.units for a in cluster.record(run)["history"] if a["node"] == "n1"
    ]
    assert len(there) < 20
    assert max(attempt["started"] for attempt in there) <= named_at + 10
    assert cluster.failed() == []


@pytest.mark.parametrize("jobs", [4, 1000])
def test_one_task_is_tried_elsewhere_when_all_land_on_it(launch, jobs):
    cluster = launch({"n1": 40, "n2": 40}, bad("n1"), jobs=jobs)
    assert (cluster.named(), cluster.failed()) == (["n1"], [])


def test_an_experiment_that_only_ran_there_is_tried_again_once_there_is_room(launch):
    cluster = launch(TWO_HOSTS, bad("n1"), replicas=4)
    assert (cluster.named(), cluster.failed()) == (["n1"], [])


@pytest.mark.parametrize("how", [BEFORE_THE_RUNNER, REFUSED_BY_THE_RUNNER])
def test_its_jobs_may_end_without_an_attempt(launch, how):
    cluster = launch(TWO_HOSTS, bad("n1", how=(1, how)))
    assert (cluster.named(), cluster.failed()) == (["n1"], [])


def test_two_tasks_are_enough_if_it_ran_no_other_and_their_replicas_do_well(launch):
    cluster = launch({"n1": 2, "n2": 2}, bad("n1"), "a", 4)
    assert (cluster.named(), cluster.failed()) == (["n1"], [])


def test_failures_are_kept_while_the_next_tasks_are_about_to_start(launch):
    def fate(run, host, now):
        return CRASH if host == "n1" else (4, 0)

    cluster = launch({"n1": 1, "n2": 4}, fate, "abcdefghij", 1, jobs=4)
    assert (cluster.named(), cluster.failed()) == (["n1"], [])


def test_a_task_that_the_user_has_cancelled_is_not_run_again(launch):
    def fate(run, host, now):
        if run == "b.5":
            Path("results/train/a.0/cancel").touch()
        return bad("n1")(run, host, now)

    cluster = launch({"n1": 4, "n2": 12}, fate)
    assert (cluster.named(), cluster.failed()) == (["n1"], ["a.0"])


@pytest.mark.parametrize("retries", [0, 1])
def test_two_bad_hosts(launch, retries):
    cluster = launch({"n1": 2, "n2": 2, "n3": 2}, bad("n1", "n2"), "a", 16, retries)
    assert (sorted(cluster.named()), cluster.failed()) == (["n1", "n2"], [])


def test_a_host_that_breaks_after_it_has_done_well(launch):
    cluster = launch(
        TWO_HOSTS, lambda run, host, now: CRASH if host == "n1" and now > 100 else TRAINING, "abc"
    )
    assert (cluster.named(), cluster.failed()) == (["n1"], [])


def test_a_task_keeps_all_its_retries_for_a_sound_host(launch):
    cluster = launch(
        TWO_HOSTS,
        lambda run, host, now: CRASH if host == "n1" or run == "a.0" else TRAINING,
        retries=2,
    )
    assert (cluster.named(), cluster.failed()) == (["n1"], ["a.0"])
    assert "n1" in cluster.hosts("a.0")
    assert cluster.hosts("a.0").count("n2") == 3


@pytest.mark.parametrize("places", [{"n1": 4}, {"n1": 40, "n2": 40}, TWO_HOSTS, MANY_HOSTS])
def test_a_bug_that_fails_everywhere_blames_no_host(launch, places):
    cluster = launch(places, buggy("ab"))
    assert (cluster.named(), len(cluster.failed())) == ([], 12)
    assert sum(len(cluster.hosts(run)) for run in cluster.units) <= 12 + (len(places) > 1)
    assert cluster.now < 30


@pytest.mark.parametrize("places", [TWO_HOSTS, MANY_HOSTS])
def test_a_bug_in_the_one_experiment_that_a_host_ran_blames_no_host(launch, places):
    cluster = launch(places, buggy("a"), replicas=4)
    assert (cluster.named(), cluster.failed()) == ([], ["a.0", "a.1", "a.2", "a.3"])
    assert sum(len(cluster.hosts(run)) for run in cluster.failed()) == 5
    assert sorted(cluster.verdict_at[run] for run in cluster.failed())[2] < 10


def test_failures_give_way_to_tasks_that_need_their_places(launch):
    cluster = launch(TWO_HOSTS, buggy("a"), replicas=20, jobs=4)
    assert cluster.record("b.0")["history"][0]["started"] < 60


def test_code_that_breaks_during_the_launch_blames_no_host(launch):
    cluster = launch(MANY_HOSTS, lambda run, host, now: CRASH if now > 100 else TRAINING, "a", 40)
    assert (cluster.named(), len(cluster.failed())) == ([], 8)


def test_failures_that_strike_anywhere_by_chance_leave_no_host_avoided(launch):
    dice = random.Random(1)
    cluster = launch(TWO_HOSTS, lambda *_: CRASH if dice.random() < 0.3 else (4, 0), "a", 100)
    assert cluster.said  # some came three in a row
    assert list(cluster.rerouter.closing_lines()) == []


def test_a_host_that_was_blamed_for_two_bugs_is_cleared(launch):
    cluster = launch(TWO_HOSTS, buggy("ab"), "abcd", 2)
    assert cluster.named() == ["n1"]
    assert cluster.said[-1][1].startswith("n1 is used again")
    assert cluster.failed() == ["a.0", "a.1", "b.0", "b.1"]
    assert list(cluster.rerouter.closing_lines()) == []


def test_a_retry_waits_a_minute_for_another_host_and_no_longer(launch):
    cluster = launch(
        {"n1": 1, "n2": 1}, lambda run, host, now: TRAINING if now or host == "n2" else CRASH,
        replicas=1, retries=1,
    )  # fmt: skip
    assert cluster.hosts("a.0") == ["n1", "n1"]
    assert 60 <= cluster.record("a.0")["history"][1]["started"] <= 80


def test_each_distinct_request_is_refused_once_and_shown_once(project):
    for name, script in {
        "put": 'echo >>"$0.calls"; echo no such qos >&2; exit 1',
        "list": "",
    }.items():
        project.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"
    project.site(
        custom={"submit": "put {name} {mem} {script}", "status": "list", "cancel": "list {ids}"}
    )
    project.grid("""
        replicas: 3
        experiments: {a: {}, b: {}}
        overrides: [{when: {experiment: b}, resources: {train: {mem: 2G}}}]
        stages: {train: {command: TRACE, resources: {mem: 1G}}}
    """)
    text = project.run("snakemake", "--profile", "custom", code=1).err
    assert (project.root / "bin/put.calls").read_text() == "\n\n"
    assert text.count("no such qos") == 1
    assert "and 3 more failed (submit), for the reason given above" in text
