"""expgrid init, in an empty folder and in a repository that is already there."""

import os

import pytest

from expgrid.sites.load import choose_site

HYDRAS = "defaults: [{model: small}]\nlr: ${oc.env:LR}\n"
GRID = "experiments: {a: {}}\nstages: {train: {command: 'echo mine > {dir}/x'}}\n"


@pytest.fixture
def repository(project):
    project.root = project.write("repository/train.py", "").parent
    project.env["PWD"] = str(project.root)
    return project


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_hydra_repository_launches_its_own_grid_with_no_flags(repository):
    repository.write("config/config.yaml", HYDRAS)
    repository.write("results/tables/runs.csv", "of the last paper")
    repository.write("sweeps/my grid.yaml", GRID)
    own = contents(repository.root)
    repository.expgrid("init", "--grid", "sweeps/my grid.yaml", "--profile", "slurm")
    added = set(os.listdir(repository.root)) - {"train.py", "config", "results", "sweeps"}
    assert added == {"workflow", "slurm", ".gitignore"}

    assert "sweeps/my grid.yaml: 1 run" in repository.snakemake().text
    assert (repository.root / "results-expgrid/train/a.0/out/x").read_text() == "mine\n"
    assert repository.states() == {"train/a.0": "done"}
    for folder in ("config", "results", "sweeps"):
        assert contents(repository.root / folder).items() <= own.items()
    assert own.items() <= contents(repository.root).items()
    repository.git("init", "-q")
    untracked = set(repository.git("status", "--porcelain").replace("/", "").split()[1::2])
    assert untracked == added | {"train.py", "config", "results", "sweeps"}


def test_a_folder_with_only_hidden_files_gets_the_example(project):
    project.root = project.write("clone/.gitignore", "*.log\n").parent
    project.expgrid("init")
    assert len(project.states()) == 27
    assert {"examples", "local", "oar", "slurm", "ssh-docker"} < set(os.listdir(project.root))


def test_without_the_option_the_grid_is_the_usual_file(repository):
    repository.expgrid("init")
    assert sorted(os.listdir(repository.root / "config")) == ["config.yaml", "sites.yaml"]
    assert not (repository.root / "examples").exists()
    assert "warning" not in repository.expgrid("check").out
    repository.expgrid("run", "baseline.0", "--set", "lr=1")
    repository.grid(GRID)
    assert repository.states() == {"train/a.0": "waiting"}


@pytest.mark.parametrize("text", [HYDRAS, "stages: [1, 2]", "a: !!python/tuple [1]"])
def test_a_config_file_that_is_not_a_grid_is_passed_over(repository, text):
    theirs = repository.write("config/config.yaml", text)
    said = repository.expgrid("init").out
    assert "Kept your own config/config.yaml, which is not a grid" in said
    assert "Its grid is workflow/grid.yaml" in said
    assert list(repository.states()) == ["train/baseline.0"]
    assert contents(repository.root / "config") == {theirs: text.encode()}


def test_the_site_file_is_in_workflow_until_there_is_one_in_config(repository):
    repository.expgrid("init", "--grid", "grid.yaml")
    assert choose_site(repository.root, "cedar").document.name == "workflow/sites.yaml"
    repository.site(setup="ours")
    assert choose_site(repository.root).site.setup == "ours"


def test_a_sites_file_of_the_users_own_is_passed_over(repository):
    repository.write("config/sites.yaml", "hospitals: [a, b]")
    assert "Kept your own config/sites.yaml" in repository.expgrid("init").out
    assert choose_site(repository.root).document.name == "workflow/sites.yaml"


@pytest.mark.parametrize(
    ("before", "grid", "after"),
    [
        (b"caf\xe9", "", b"caf\xe9\n/results/\n.snakemake/\n__pycache__/\n"),
        (b"results\r\n__pycache__/\r\n", "", b"results\r\n__pycache__/\r\n.snakemake/\r\n"),
        (b"", "results: ./out/[x]/", b"/out/\\[x\\]/\n.snakemake/\n__pycache__/\n"),
        (b"", "results: ../elsewhere", b".snakemake/\n__pycache__/\n"),
        (b"", "results: plots", b"/plots/store/\n/plots/.expgrid/\n.snakemake/\n__pycache__/\n"),
    ],
)
def test_gitignore_gets_the_lines_that_it_lacks_once(repository, before, grid, after):
    (repository.root / ".gitignore").write_bytes(before)
    repository.write("plots/loss.svg", "")
    repository.write("grid.yaml", GRID + grid)
    for _ in range(2):
        repository.expgrid("init", "--grid", "grid.yaml")
        assert (repository.root / ".gitignore").read_bytes() == after


def test_results_that_were_copied_from_another_machine_stay_in_use(repository):
    repository.write("results/store/train/0-0/record.json", "")
    assert "results-expgrid" not in repository.expgrid("init").out
    assert not (repository.root / "workflow/expgrid-paths.yaml").exists()


def test_in_a_subfolder_the_way_to_the_project_is_given(repository):
    repository.expgrid("init", "--grid", "experiments.yaml")
    root, repository.root = repository.root, repository.write("src/lib/a.py", "").parent
    error = repository.expgrid("status", code=1).err
    assert error == f"this is a subfolder of the project {root}; first go there: cd ../..\n"


def test_a_project_changes_its_grid_and_nothing_else(project):
    project.write("no: #1.yaml", GRID)
    before = contents(project.root)
    project.expgrid("init", "--grid", "no: #1.yaml")
    assert list(project.states()) == ["train/a.0"]
    assert len(project.status("--configfile", "config/config.yaml")) == 27
    assert before.items() <= contents(project.root).items()

    (project.root / "no: #1.yaml").unlink()
    assert "not found; workflow/expgrid-paths.yaml names it" in project.expgrid("check", code=1).err
    project.expgrid("init", "--grid", "config/config.yaml")
    assert len(project.states()) == 27


@pytest.mark.parametrize("typed", ["grid.yaml", "./repository/grid.yaml", "{}/grid.yaml"])
def test_the_grid_is_found_in_the_projects_folder(project, typed):
    folder = project.write("repository/grid.yaml", GRID).parent
    project.expgrid("init", "repository", "--grid", typed.format(folder))
    project.root = folder.rename(project.root / "moved")
    assert list(project.states()) == ["train/a.0"]


@pytest.mark.parametrize(("program", "more"), [("oarsub", ["oar"]), ("sbatch", [])])
def test_profiles_are_linked_as_needed_and_never_over_a_folder(
    repository, monkeypatch, program, more
):
    repository.write("slurm/train.sh", "")
    repository.write(f"bin/{program}", "").chmod(0o755)
    monkeypatch.setenv("PATH", str(repository.root / "bin"))
    said = repository.expgrid("init").out
    assert "Kept your own slurm; use --profile workflow/profiles/slurm" in said
    repository.expgrid("init", "--profile", "custom")
    profiles = {path.parent.name for path in repository.root.glob("*/config.yaml")}
    assert profiles == {"config", "custom", *more}


@pytest.mark.parametrize(
    ("name", "text", "grid", "message"),
    [
        ("config/config.yaml", HYDRAS, "config/config.yaml", "is not a grid"),
        ("grid.yaml", "stages: [", "grid.yaml", "grid.yaml:1: not valid YAML"),
        ("config/config.yaml", HYDRAS, "config", "cannot be a grid"),
        ("x", "", "workflow/Snakefile", "cannot be a grid"),
        ("x", "", "config/sites.yaml", "cannot be a grid"),
        ("x", "", "", "cannot be a grid"),
        ("x", "", "x/grid.yaml", "Not a directory"),
        ("Snakefile", "", "grid.yaml", "already has Snakefile"),
        ("workflow/Snakefile", "rule all:", "grid.yaml", "as a Snakemake module"),
    ],
)
def test_a_refusal_writes_nothing(repository, name, text, grid, message):
    repository.write(name, text)
    before = contents(repository.root)
    assert message in repository.expgrid("init", "--grid", grid, code=1).err
    assert contents(repository.root) == before


def test_an_import_replaces_the_starter_but_no_grid_that_was_edited(repository):
    repository.write("jobs.txt", "python train.py --lr 1\npython train.py --lr 2\n")
    repository.expgrid("init", "--grid", "sweeps/grid.yaml")
    words = ("import", "jobs.txt", "-o", "sweeps/grid.yaml")
    repository.edit("1e-3", "1e-4", "sweeps/grid.yaml")
    assert "is already there" in repository.expgrid(*words, code=1).err
    repository.edit("1e-4", "1e-3", "sweeps/grid.yaml")
    assert repository.expgrid(*words).out.endswith("To run them:\n  snakemake\n")
    assert len(repository.states()) == 2


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("../o.yaml", "is outside the project"),
        ("up/o.yaml", "is outside the project"),
        ("results/g.yaml", "git would ignore"),
        (".snakemake/g.yaml", "git would ignore"),
        ("scratch/g.yaml", "git would ignore"),
    ],
)
def test_a_grid_that_could_not_be_committed_is_refused(repository, grid, message):
    repository.git("init", "-q")
    repository.write(".gitignore", "scratch/\n")
    (repository.root / "up").symlink_to("..")
    before = contents(repository.root.parent)
    assert message in repository.expgrid("init", "--grid", grid, code=1).err
    assert contents(repository.root.parent) == before


def test_before_init_a_config_that_is_no_grid_leads_to_init(repository):
    repository.write("config/config.yaml", HYDRAS)
    assert "expgrid init --grid" in repository.expgrid("check", code=1).err
