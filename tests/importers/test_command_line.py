import pytest

from expgrid import cli


def test_the_help_says_that_a_batches_file_is_executed(capsys):
    with pytest.raises(SystemExit):
        cli.main(["import", "--help"])
    assert "it is Python, so it is executed" in " ".join(capsys.readouterr().out.split())


def test_output_is_what_would_be_printed_and_never_replaces_a_file(project, refused):
    project.write("list.txt", "python a.py\n")
    said = project.expgrid("import", "list.txt", "-o", "new/my grid.yaml").out
    assert "snakemake --configfile 'new/my grid.yaml'" in said
    written = (project.root / "new/my grid.yaml").read_text()
    assert written == project.expgrid("import", "list.txt").out

    project.write("list.txt", "python b.py\n")
    (project.root / "dangling").symlink_to("nowhere")
    for taken in ("new/my grid.yaml", "list.txt", "dangling"):
        assert refused("list.txt", "-o", taken).startswith(f"{taken}: is already there")
    assert (project.root / "new/my grid.yaml").read_text() == written


def test_a_failed_import_writes_nothing(project, refused):
    project.write("list.txt", "python a.py\n")
    assert "time: must be more than zero" in refused("list.txt", "--time", "0h", "-o", "grid.yaml")
    assert not (project.root / "grid.yaml").exists()


def test_a_folder_is_what_most_of_its_files_are(project, imported, refused):
    project.write("jobs/a.json", "{}")
    project.write("jobs/make.sh", "true")
    assert "pass --format json or --format scripts" in refused("jobs")
    assert [*imported("jobs", "--format", "scripts").versions] == ["train/make.0"]
    project.write("jobs/b.json", '{"x": 1}')
    grid = imported("jobs")
    assert [*grid.versions] == ["train/a.0", "train/b.0"]
    assert "left out what does not end in .json: make.sh" in grid.warnings


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nothing"], "nothing: not found"),
        (["jobs"], 'jobs: has no .json or .sh files; did you mean "jobs/todo"?'),
        (["config/config.yaml"], "not a known kind of job file"),
        (["jobs/todo", "--style", "hydra"], "--style is for --format json, and this is scripts"),
        (["jobs/todo", "--format", "json"], "jobs/todo: has no .json files"),
    ],
)
def test_a_wrong_source_is_explained(project, refused, words, message):
    project.write("jobs/todo/a.sh", "true")
    assert message in refused(*words)


@pytest.mark.parametrize(("option", "value"), [("--time", "30"), ("--first", "0"), ("--mem", "x")])
def test_a_bad_option_is_named(capsys, option, value):
    with pytest.raises(SystemExit):
        cli.main(["import", "jobs", option, value])
    assert f"argument {option}: " in capsys.readouterr().err
