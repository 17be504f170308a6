"""From a site's `pack` to the job that is asked for, as dry runs show it."""

import pytest

from expgrid.control import preflight
from expgrid.control.agenda import Agenda
from expgrid.control.invocation import Invocation
from expgrid.control.packs.shaping import pack_task, queue_name
from expgrid.errors import UserError
from expgrid.grid.load import Source
from expgrid.plan.options import Options
from expgrid.plan.project import Project


@pytest.fixture
def plan(project, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setattr("shutil.which", lambda name: name)

    def plan(site, train="", backend="slurm", **how):
        project.write("config/sites.yaml", f"default: {site}")
        stages = f"{{train: {{command: a, {train}}}, eval: {{command: b}}}}"
        project.grid(f"{{replicas: 2, experiments: {{a: }}, stages: {stages}}}")
        invocation = Invocation(backend=backend, is_dry_run=True, prints_commands=True, **how)
        return Agenda(Project(Source.find(None), Options()), invocation)

    return plan


def task_of(agenda, stage="train"):
    unit = next(unit for unit in agenda.wanted if unit.task.stage.name == stage)
    return agenda.preparer.task_file(unit, agenda.backend)


def warnings_of(agenda):
    return [line for line in preflight.validate(agenda, list(agenda.wanted)) if ".pack" in line]


@pytest.mark.parametrize(
    ("pack", "resources", "size"),
    [
        ("", "gpus: 1", (1, None, None)),
        ("gpus: 4", "gpus: 1", (4, 4, None)),
        ("gpus: 4", "gpus: 2, cpus: 3, mem: 1G", (4, 6, 2048)),
        ("gpus: 4, cpus: 32, mem: 9G", "gpus: 1, cpus: 3, mem: 1G", (4, 32, 9216)),
        ("gpus: 4", "cpus: 3", (0, 3, None)),
        ("cpus: 8", "cpus: 2, mem: 1G", (0, 8, 4096)),
    ],
)
def test_a_pack_asks_for_what_its_tasks_need_side_by_side(plan, pack, resources, size):
    task = task_of(plan(f"{{pack: {{time: 2h, {pack}}}}}", f"resources: {{{resources}}}"))
    asked = pack_task(task, task["mem"])
    assert (asked["gpus"], asked["cpus"], asked["mem"], asked["time"]) == (*size, 7200)


def test_a_task_that_has_outgrown_the_packs_memory_gets_a_larger_pack(plan):
    task = task_of(plan("{pack: {time: 2h, mem: 1G}}", "resources: {mem: 1G}"))
    assert pack_task(task, 2048)["mem"] == 2048


def test_a_dry_run_shows_the_packs_job_and_versions_do_not_change(plan):
    gpu = "resources: {gpus: 1, time: 5m}"
    plain, packed = plan("{}", gpu), plan("{stages: {train: {pack: {gpus: 4, time: 2h}}}}", gpu)
    assert [u.task.version for u in plain.wanted] == [u.task.version for u in packed.wanted]
    lines = [line for line in preflight.preview(packed, list(packed.wanted)) if "sbatch" in line]
    assert {"--job-name=pack:train", "--gres=gpu:4", "--time=120"} <= set(lines[0].split())
    assert "--job-name=eval:a.1" in lines[-1]


def test_a_stage_adds_to_the_sites_pack_or_turns_it_off(plan):
    agenda = plan("{pack: {time: 2h, jobs: 3}, stages: {train: {pack: {cpus: 2}}}}")
    assert task_of(agenda)["pack"] == task_of(agenda, "eval")["pack"] | {"cpus": 2}
    agenda = plan("{pack: {time: 2h}, stages: {train: {pack: {jobs: 1}}, eval: {pack: off}}}")
    assert task_of(agenda)["pack"]["scope"] == "train"
    assert "pack" not in task_of(agenda, "eval")
    assert "pack" not in task_of(plan("{pack: {time: 2h}}", backend="local"))


def test_packs_are_shared_by_stages_but_not_across_partitions_or_environments(plan, monkeypatch):
    agenda = plan("{pack: {time: 2h}}", "resources: {mem: 1G}")
    shared = queue_name(task_of(agenda))
    assert queue_name(task_of(agenda, "eval")) == shared
    assert queue_name(task_of(plan("{pack: {time: 2h}, slurm: {partition: other}}"))) != shared
    monkeypatch.setenv("SSH_CLIENT", "another terminal")
    assert queue_name(task_of(agenda)) == shared
    monkeypatch.setenv("CONDA_PREFIX", "another environment")
    assert queue_name(task_of(agenda)) != shared


@pytest.mark.parametrize(
    ("train", "why"),
    [
        ("resources: {time: 3h}", "their time exceeds the pack's"),
        ("resources: {time: 119m}, on_timeout: done", "their time decides their result"),
        ("resources: {gpus: 4}", "their gpus exceeds the pack's"),
        ("resources: {nodes: 2}", "several nodes"),
        ("resources: {sbatch: -n 4}", "--ntasks"),
        ("resources: {time: 9h}, slices: 2, grace: 1h", "too short for a grace"),
    ],
)
def test_what_cannot_be_packed_gets_a_job_each_and_is_told_once(plan, train, why):
    agenda = plan("{pack: {time: 2h, gpus: 2}}", train)
    assert "pack" not in task_of(agenda)
    (warning,) = warnings_of(agenda)
    assert warning.startswith("config/sites.yaml:1: default.pack: tasks such as train/")
    assert why in warning


@pytest.mark.parametrize(
    ("train", "caveat"),
    [
        ("resources: {time: 9h}, slices: 2", None),
        ("resources: {gpus: 1, gpu_mem: 2G}", None),
        ("resources: {gpus: 1, gpu_mem: 2G, mem: 1G}", "will not share a card"),
        ("resources: {time: 2h}", "none will follow another"),
    ],
)
def test_a_pack_that_would_do_less_than_expected_says_so(plan, train, caveat):
    agenda = plan("{pack: {time: 2h, gpus: 2}}", train)
    assert "pack" in task_of(agenda)
    assert [caveat in line for line in warnings_of(agenda)] == ([True] if caveat else [])


@pytest.mark.parametrize(
    ("pack", "problem"),
    [
        ("{gpus: 4}", "pack: needs a time"),
        ("{}", "pack: needs a time"),
        ("true", "write it like pack: {time: 2h}"),
        ("2h", "write it like pack: {time: 2h}"),
        ("{time: 2h, job: 2}", 'unknown key "job"'),
        ("{time: 2h, jobs: 0}", "pack.jobs"),
    ],
)
def test_a_faulty_pack_is_refused_with_its_line(plan, pack, problem):
    with pytest.raises(UserError, match=r"config/sites\.yaml:1") as error:
        plan(f"{{stages: {{train: {{pack: {pack}}}}}}}")
    assert problem in str(error.value)
