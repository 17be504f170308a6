"""What OAR is asked for, what the job then sees, and what a refusal says."""

import json
import shlex

import pytest

from clusters.oar.lab import jobs, jobs_by_name, oar, shadow, submit_other
from harness import wait_for

DEVICE_OF_RESOURCE = {1: "0", 2: "1", 3: "0", 4: "1"}


def wait_for_jobs(project, count):
    return wait_for(lambda: len(found := jobs(project)) >= count and found)


def test_settings_and_resources_reach_oar_as_the_dry_run_says(project):
    project.site(
        oar={
            "queue": "long",
            "project": "nlp",
            "types": ["timesharing=user,name"],
            "properties": ["host = 'cpu1' OR host = 'none'", "memnode >= {mem}"],
            "extra": "--notify 'exec:/bin/true a b'",
        },
        stages={"train": {"oar": {"queue": "default"}}},
    )
    project.grid("""
        experiments: {a: {}}
        stages:
          train: {command: TRACE, resources: {cpus: 3, mem: 1G, time: 90m}}
    """)
    dry_run = project.snakemake("-n", "-p").err
    assert jobs(project) == []
    project.snakemake()

    (job,) = jobs(project)
    assert (job["name"], job["queue"], job["project"]) == ("train:a.0", "default", "nlp")
    assert (job["walltime"], job["types"]) == (5400, ["timesharing=user,name"])
    assert (len(job["assigned_resources"]), job["assigned_network_address"]) == (3, ["cpu1"])
    assert "(host = 'cpu1' OR host = 'none') AND (memnode >= 1024)" in job["properties"]
    assert "--notify exec:/bin/true a b" in job["initial_request"]
    (line,) = (line for line in dry_run.splitlines() if line.startswith("oarsub "))
    options = shlex.split(line)[1:-1]
    assert "--project=nlp" in options
    for option in options:
        assert option in job["initial_request"] or option.startswith("--directory=")
    assert project.record("train/a.0")["history"][0]["job_id"] == str(job["Job_Id"])


def test_the_environment_reaches_the_job_and_nothing_else_in_any_folder(project):
    secret = "s3cr3t 'a' \"b\" $(touch pwned)\nc"
    project.env |= {"API_KEY": secret, "BASH_FUNC_module%%": '() { export LOADED="$2"\n}'}
    project.env["CUDA_VISIBLE_DEVICES"] = "7"
    project.site(setup="module load cuda")
    project.grid("""
        results: "l'été & x=1"
        experiments: {a: {}}
        stages:
          train:
            command: |
              TRACE
              printf %s "$API_KEY" | rev > {dir}/key
              echo "$LOADED [$CUDA_VISIBLE_DEVICES] $(command -v snakemake)" > {dir}/seen
              hold
    """)
    launch = project.start()
    project.wait_until_holding("a.0")
    out = project.dir("train/a.0")
    assert (out.parent / "environment.sh").stat().st_mode & 0o777 == 0o600
    project.release()
    launch.finish()

    assert [line[::-1] for line in (out / "key").read_text().splitlines()] == secret.splitlines()
    assert (out / "seen").read_text() == f"cuda [] {project.env['PATH'].split(':')[0]}/snakemake\n"
    wait_for(lambda: not project.backend.live_jobs(project))
    assert "s3cr3t" not in json.dumps(jobs(project)) + launch.text
    files = [path for path in project.root.rglob("*") if path.is_file()]
    assert [path for path in files if b"s3cr3t" in path.read_bytes() or path.name == "pwned"] == []


def test_a_refusal_shows_oars_words_and_the_setting_and_stops_nothing_else(project):
    refused = {"kind": {"types": ["urgent"]}, "sql": {"properties": "colour = 'red'"}}
    refused["option"] = {"extra": "--quickly"}
    project.site(stages={stage: {"oar": settings} for stage, settings in refused.items()})
    project.grid("""
        experiments: {a: {}}
        stages:
          big: {command: TRACE, resources: {gpus: 3}}
          kind: {command: TRACE}
          sql: {command: TRACE}
          option: {command: TRACE}
          fine: {command: TRACE}
    """)
    text = project.snakemake(code=1).err
    status = project.status()
    for stage, words, setting in [
        ("big", "not enough resources", "config.yaml:4: stages.big.resources.gpus"),
        ("kind", "unknown job type: urgent", "default.stages.kind.oar.types"),
        ("sql", '"colour" does not exist', "default.stages.sql.oar.properties"),
        ("option", "Unknown option: quickly", "default.stages.option.oar.extra"),
    ]:
        line = text.rpartition(f"{stage}/a.0 failed (submit): ")[2].partition("\n")[0]
        assert words in line
        assert setting in line
        assert status[f"{stage}/a.0"]["reason"] == "submit"
    assert list(jobs_by_name(project)) == ["fine:a.0"]
    assert list(project.root.rglob("environment.sh")) == []


def test_a_gpu_type_that_the_site_cannot_ask_for_is_refused_before_anything_starts(project):
    project.grid("""
        experiments: {a: {}}
        stages:
          train: {command: TRACE, resources: {gpus: 1, gpu_type: a100}}
    """)
    text = project.snakemake(code=1).err
    assert "config.yaml:4: stages.train.resources.gpu_type: each OAR site has its own" in text
    assert jobs(project) == []


def test_long_jobs_beyond_the_quota_go_in_as_besteffort(project):
    project.site(oar={"max_long_jobs": 2, "extra": "--hold"}, poll="10m")
    shadow(project, "oarstat", f'echo >> "{project.root}/trace/oarstat"; exec $real "$@"')
    project.grid("""
        replicas: 3
        experiments: {a: {}}
        stages:
          train: {command: TRACE, resources: {time: 92h}}
          brief: {command: TRACE, per: [], resources: {time: 10h}}
    """)
    other = submit_other("--hold", "-l", "/core=1,walltime=11")
    try:
        project.start()
        found = wait_for_jobs(project, 4)
    finally:
        oar("oardel", other)
    assert sorted((job["name"][:5], job["queue"], sorted(job["types"])) for job in found) == [
        ("brief", "default", []),
        ("train", "besteffort", ["besteffort", "idempotent"]),
        ("train", "besteffort", ["besteffort", "idempotent"]),
        ("train", "long", []),
    ]
    assert (project.root / "trace/oarstat").read_text() == "\n"


@pytest.mark.alone
def test_each_job_sees_only_the_gpus_that_oar_gave_it(project):
    project.site(
        oar={
            "gpu_request": "{gpu IS NOT NULL}/gpu={gpus}",
            "gpu_properties": ["gpu IS NOT NULL", "gpu_model = {gpu_type}"],
        },
        stages={"eval": {"oar": {"gpu_request": "/core={gpus}"}}},  # a GPU as a mere property
    )
    project.grid("""
        experiments: {pair: {}, one: {}, two: {}, none: {}}
        overrides:
          - {when: {experiment: pair}, resources: {train: {gpus: 2, gpu_type: a100}}}
          - {when: {experiment: [one, two]}, resources: {train: {gpus: 1, gpu_type: v100}}}
        stages:
          train:
            command: TRACE; echo {experiment} {gpu_ids} > {dir}/ids; hold
          eval: {command: TRACE_eval, per: [], resources: {gpus: 1}}
    """)
    launch = project.start()
    project.wait_until_holding("pair.0", "one.0", "two.0", "none.0")
    project.release()
    launch.finish()

    devices, found = project.devices(), jobs_by_name(project)
    assert (devices["pair.0"], devices["none.0"]) == ("0,1", "")
    assert found["train:pair.0"]["assigned_network_address"] == ["gpu2"]
    assert (project.dir("train/pair.0") / "ids").read_text() == "pair 0,1\n"
    for name in ("train:one.0", "train:two.0", "eval:all"):
        (resource,) = found[name]["assigned_resources"]
        assert devices[name.removeprefix("train:")] == DEVICE_OF_RESOURCE[resource]
    assert devices["one.0"] != devices["two.0"]
    wait_for(lambda: not project.backend.live_jobs(project))


@pytest.mark.alone
def test_jobs_are_kept_to_a_preferred_host_while_it_has_room(project):
    project.site(oar={"prefer_hosts": ["gpu2", "retired"]}, poll="10m")
    shadow(project, "oarnodes", f'echo >> "{project.root}/trace/oarnodes"; exec $real "$@"')
    project.grid("""
        replicas: 3
        experiments: {a: {}}
        stages:
          train: {command: "TRACE; hold", resources: {gpus: 1}}
    """)
    other = submit_other("-l", "{host = 'gpu2'}/gpu=1")
    try:
        wait_for(lambda: "Running" in oar("oarstat", "-s", "-j", other))
        launch = project.start()
        project.wait_until_holding("a.0", "a.1", "a.2")
        project.release()
        text = launch.finish()
    finally:
        oar("oardel", other)
    found = jobs(project)
    assert ["network_address IN ('gpu2')" in job["properties"] for job in found] == [1, 0, 0]
    assert [job["assigned_network_address"] for job in found] == [["gpu2"], ["gpu1"], ["gpu1"]]
    assert 'prefer_hosts: OAR has no host "retired"' in text
    # One call for which hosts exist, and one for which GPUs are free.
    assert (project.root / "trace/oarnodes").read_text() == "\n\n"
