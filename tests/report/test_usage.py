"""expgrid status --usage"""

import json
import re

import pytest
import yaml

from report.staging import HOUR

GIB = 1024
ON_A_CARD = {"gpu_mem": 4 * GIB, "gpu_capacity": 16 * GIB, "gpu_percent": 20, "gpu_samples": 99}
UNUSED = {"idle_gpus": 1, "gpu_samples": 99}


def attempt(outcome="done", hours=1, used=None, **fields):
    return {
        "outcome": outcome,
        "started": 1,
        "ended": 1 + hours * HOUR,
        "used": used or {},
    } | fields


@pytest.fixture
def grid(stage):
    """With a task for each history, of which the last attempt decides the task's state."""

    def grid(*histories, settings=None, **resources):
        train = {"command": "train", "resources": resources} | (settings or {})
        text = {"replicas": len(histories), "experiments": {"a": {}}, "stages": {"train": train}}
        staged = stage(json.dumps(text))
        for replica, history in enumerate(histories):
            if not history:
                continue
            task, last = f"train/a.{replica}", history[-1]["outcome"]
            staged.finish(task) if last == "done" else staged.fail(task, reason=last)
            record = staged.record(task)
            record["history"] = [record["history"][0] | own for own in history]
            staged.write(f"results/{task}/record.json", json.dumps(record))
        return staged

    return grid


def usage(staged, *patterns):
    return staged.expgrid("status", "--usage", *patterns).out


def site_lines(text):
    return text.partition("for it:\n")[2]


def suggested(staged):
    lines = site_lines(usage(staged))
    return yaml.safe_load(lines)["default"]["stages"]["train"] if lines else {}


def test_asked_stands_beside_used_and_the_suggestion_can_be_pasted(grid):
    first = attempt(hours=2, used={"mem": 4 * GIB, "cpu_seconds": 3 * HOUR} | ON_A_CARD)
    second = attempt(hours=1, used={"mem": 3 * GIB, "cpu_seconds": 3 * HOUR} | ON_A_CARD)
    staged = grid([first], [second], [], mem="32G", time="24h", cpus=8, gpus=1)
    text, states = usage(staged), staged.states()
    assert [re.split(r"  +", line.strip()) for line in text.splitlines()[:7]] == [
        ["train: 2 of 3 tasks done"],
        ["asked", "used"],
        ["mem", "32G", "up to 4G, median 3.5G"],
        ["time", "24h", "up to 2h, median 1h30m"],
        ["cpus", "8", "2.0 on average"],
        ["gpus", "1", "busy 20% of the time"],
        ["gpu_mem", "-", "up to 4G, median 4G, on cards of 16G"],
    ]
    assert "add 25% to the most memory and 50% to the longest time" in text
    assert "resources: {mem: 5G, time: 3h, gpu_mem: 5G}  # 2 of 3 measured" in text

    staged.write("config/sites.yaml", site_lines(text))
    assert usage(staged).endswith("Nothing to suggest.\n")
    assert staged.states() == states


SMALL = attempt(used={"mem": GIB})
RESUMED = attempt(hours=0.1, used={"mem": GIB}, continues=True)
MEMORY = {
    "close to its limit": ([[attempt(used={"mem": 15 * GIB})]], "19G"),
    "about right": ([[attempt(used={"mem": 11 * GIB})]], None),
    "ran out": ([[SMALL], [attempt("oom", mem=16 * GIB, used={"mem": GIB})]], "32G"),
    "ran out before mem was raised": ([[SMALL], [attempt("oom", mem=2 * GIB)]], None),
    "ran out of an unknown amount": ([[SMALL], [attempt("oom")]], None),
    "ran out and then finished": ([[attempt("oom", mem=8 * GIB), SMALL]], "10G"),
    "only crashed": ([[attempt("exit", used={"mem": GIB})]], None),
    "a crash used most": ([[SMALL], [attempt("exit", used={"mem": 4 * GIB})]], "5G"),
    "seen in part": ([[attempt(used={"mem": GIB, "is_partial": True})]], None),
    "seen only as it wound up": ([[attempt("lost"), RESUMED]], None),
}


@pytest.mark.parametrize(("histories", "mem"), MEMORY.values(), ids=MEMORY)
def test_mem_is_lowered_only_by_what_was_seen_to_its_end(grid, histories, mem):
    assert suggested(grid(*histories, mem="16G")).get("resources", {}).get("mem") == mem


SLICE = attempt("timeout", hours=8, continues=True)
TIME = {
    "ran out": ([[attempt()], [attempt("timeout", hours=8)]], {}, "16h"),
    "ran out before time was raised": ([[attempt()], [attempt("timeout", hours=2)]], {}, None),
    "resumed": ([[attempt("preempted", hours=2), attempt(continues=True)]], {}, "4h30m"),
    "begun again": ([[attempt("preempted", hours=0.5), attempt()]], {}, "1h30m"),
    "a long grace": ([[attempt()]], {"grace": "1h"}, "2h30m"),
    "one slice of several": ([[attempt()]], {"slices": 3}, "1h30m"),
    "a short last slice": ([[SLICE, attempt(continues=True)]], {"slices": 3}, None),
    "out of slices": ([[attempt()], [SLICE, SLICE]], {"slices": 2}, None),
    "its time decides its result": ([[attempt()]], {"on_timeout": "done"}, None),
}


@pytest.mark.parametrize(("histories", "settings", "time"), TIME.values(), ids=TIME)
def test_time_covers_a_tasks_whole_work(grid, histories, settings, time):
    staged = grid(*histories, settings=settings, time="8h")
    assert suggested(staged).get("resources", {}).get("time") == time
    assert ("raise slices" in usage(staged)) == (settings == {"slices": 2})


GPU_MEMORY = {
    "too large to share": ([attempt(used=ON_A_CARD | {"gpu_mem": 7 * GIB})], {}, None),
    "too busy to share": ([attempt(used=ON_A_CARD | {"gpu_percent": 90})], {}, None),
    "glimpsed": ([attempt(used=ON_A_CARD | {"gpu_samples": 1})], {}, None),
    "ran out once": ([attempt("gpu-oom"), attempt(used=ON_A_CARD)], {"gpu_mem": "12G"}, None),
    "asks too much": ([attempt(used=ON_A_CARD)], {"gpu_mem": "12G"}, "5G"),
    "fills its card": ([attempt(used=ON_A_CARD | {"gpu_mem": 15 * GIB})], {"gpu_mem": "2G"}, "16G"),
}


@pytest.mark.parametrize(("history", "asked", "gpu_mem"), GPU_MEMORY.values(), ids=GPU_MEMORY)
def test_gpu_mem_is_suggested_where_it_is_safe_and_pays(grid, history, asked, gpu_mem):
    assert suggested(grid(history, gpus=1, **asked))["resources"].get("gpu_mem") == gpu_mem


def test_an_unused_gpu_is_flagged_only_on_evidence(grid):
    staged = grid(
        [attempt(hours=3, used=UNUSED)],
        [attempt(used=UNUSED | {"idle_gpus": 2})],
        [attempt()],
        [attempt("exit", used=UNUSED)],
        [attempt(used=UNUSED | {"gpu_samples": 2})],
        [attempt(used=UNUSED | {"is_partial": True})],
        [attempt("preempted", used=ON_A_CARD), attempt(used=UNUSED)],
        gpus=2,
    )
    assert [line.strip() for line in usage(staged).splitlines() if "never" in line] == [
        "1 task held 2 GPUs and never used 1 of them (3 GPU-hours): train/a.0",
        "1 task held 2 GPUs and never used them (2 GPU-hours): train/a.1",
    ]


PACKING = {
    "waits longer than it runs": ({"waited": 600}, "10m", {"time": "2h"}),
    "a pack must fit its limit": ({"waited": 600}, "3h", {"time": "6h"}),
    "runs longer than it waits": ({"waited": 20}, "10m", None),
    "no scheduler": ({}, "10m", None),
    "packed already": ({"waited": 600, "pack": "p"}, "10m", None),
}


@pytest.mark.parametrize(("fields", "time", "pack"), PACKING.values(), ids=PACKING)
def test_short_tasks_that_queue_for_long_are_told_to_pack(grid, fields, time, pack):
    assert suggested(grid(*[[attempt(hours=0.01, **fields)]] * 5, time=time)).get("pack") == pack


@pytest.mark.parametrize("pack", ["{time: 2h}", "off"])
def test_a_stage_that_has_chosen_whether_to_pack_is_left_alone(grid, pack):
    staged = grid(*[[attempt(hours=0.01, waited=600)]] * 5, time="5m")
    assert "pack" in suggested(staged)
    staged.write("config/sites.yaml", f"default: {{stages: {{train: {{pack: {pack}}}}}}}")
    assert usage(staged).endswith("Nothing to suggest.\n")


def test_a_pack_whose_tasks_share_cards_gets_room_for_the_suggested_memory(grid):
    staged = grid(*[[attempt(used={"mem": 4 * GIB} | ON_A_CARD)]] * 9, gpus=1, cpus=2)
    staged.write("config/sites.yaml", "default: {pack: {time: 9h, gpus: 2, cpus: 32}}")
    settings = suggested(staged)
    assert (settings["resources"]["mem"], settings["resources"]["gpu_mem"]) == ("5G", "5G")
    assert settings["pack"] == {"mem": "30G"}  # three on each of two cards


def test_no_site_line_comes_from_a_part_of_a_stage(stage):
    staged = stage("""
        replicas: 2
        experiments:
          small: {}
          large: {stages: {train: {resources: {mem: 64G}}}}
        stages: {train: {command: "train {run}", resources: {mem: 8G, time: 2h}}}
        """)
    staged.finish("train/small.*", used={"mem": GIB})
    staged.finish("train/large.*", used={"mem": 16 * GIB})
    text = usage(staged)
    assert re.findall(r"\((\w+)\.0, |grid file: resources: \{mem: (\w+)", text) == [
        ("small", ""),
        ("", "1280M"),
        ("large", ""),
        ("", "20G"),
    ]
    assert not site_lines(text)
    assert not site_lines(usage(staged, "small.0"))


def test_records_without_figures_give_only_their_time(stage):
    staged = stage()
    assert usage(staged) == "No task has run yet.\n"
    staged.finish("train/*")
    assert usage(staged).count("not measured") == 4
    assert suggested(staged) == {"resources": {"time": "1h30m"}}


def test_a_mistyped_figure_is_named(grid):
    said = grid([attempt(used={"mem": "much"})]).expgrid("status", "--usage", code=None)
    assert said.code
    assert re.search(r"record\.json: .*used\.mem", said.err)


def test_users_text_stays_text(hostile):
    text = usage(hostile, "-a", "*.0")
    assert "train: " in text
    assert all(line.isprintable() for line in text.splitlines())
