"""What real Hydra makes of {args:hydra}, after a real shell has had the words."""

import random

import hydra
import pytest
import yaml
from omegaconf import OmegaConf

from expgrid.grid.arguments import hydra_value
from expgrid.grid.load import Grid, Source

AWKWARD = [
    *("epoch=9.ckpt", "a,b", "x y", "#1", "[0,1]", "", " ", "{a: 1}", "range(1,5)", "*", "é"),
    *("it's", '"q"', "\\", "a\\'", "C:\\dir\\", "${a}", "\\${a}", "$(touch x)", "a\nb", "true"),
]
PIECES = [*"\\\\'\"${}[](),=: \t\n#*~+-@%/.aé|&;!", "${", "${a}", "\\'"]


def compose(words, folder=None):
    with hydra.initialize_config_dir(str(folder or "/"), version_base=None):
        config = hydra.compose(folder and "config", words)
    return OmegaConf.to_container(config, resolve=True)


@pytest.fixture
def received(tmp_path, words_of):
    def received(params):
        grid = {
            "experiments": {"a": {"params": {f"+{key}": value for key, value in params.items()}}},
            "stages": {"train": {"command": "show {args:hydra}"}},
        }
        (tmp_path / "grid.yaml").write_text(yaml.safe_dump(grid))
        return compose(words_of(Grid(Source(tmp_path, tmp_path / "grid.yaml")).tasks[0]))

    return received


def test_awkward_text_arrives_as_it_is(received):
    params = {f"k{i}": text for i, text in enumerate(AWKWARD)} | {"all": AWKWARD}
    assert received(params) == params


def test_random_text_arrives_as_it_is(received):
    chance = random.Random(0)
    texts = ["".join(chance.choices(PIECES, k=chance.randint(1, 8))) for _ in range(400)]
    params = {f"k{i}": text for i, text in enumerate(texts[:100])} | {"rest": texts[100:]}
    assert received(params) == params


def test_plain_words_get_the_types_that_hydra_gives_them(received):
    params = {"lr": "1e-4", "n": "-3", "on": True, "off": None, "ids": ["0", "a"], "none": []}
    assert received(params) == params | {"lr": 1e-4, "n": -3, "ids": [0, "a"]}


def test_plain_words_are_left_unquoted_since_versions_cover_them():
    words = ["1e-4", "resnet_50", "data/a-b.txt", "12:00:00", "db@pkg", "+5%"]
    assert [hydra_value(word) for word in words] == words


def test_an_imported_job_composes_as_it_did_before(project, imported, words_of, write_jobs):
    project.write("conf/config.yaml", "defaults: [{algorithm: a}, _self_]\nexperiment: {tasks: []}")
    project.write("conf/algorithm/a.yaml", "scales: 0")
    project.write("conf/algorithm/b.yaml", "{scales: 0, mctd: false, lr: 1, names: 0, depth: 2}")
    job = {
        "algorithm.mctd": True,
        "algorithm": "b",
        "algorithm.scales": "[0,1,2.5]",
        "algorithm.names": "['x',true]",
        "algorithm.lr": 1e-05,
        "experiment.tasks": ["validation"],
        "+name": "PMMN-2",
        "+flag": "true",
        "+count": "5",
    }
    nested = {"+grid": [[0, 1], [2]], "+pairs": "[[0,1],[a]]", "+map": "{a:1}", "+map.b": 2}
    replaced = {"algorithm": "b", "~algorithm.depth": 2, "+algorithm.depth": 3}
    for jobs in ({"a": job}, {"b": nested}, {"b": replaced}):
        write_jobs(**jobs)
        task = imported("jobs", "--entry", "show").tasks[-1]
        before = [f"{key}={value}" for job in jobs.values() for key, value in job.items()]
        folder = project.root / "conf"
        assert compose(words_of(task), folder) == compose(before, folder)


def test_imported_text_that_broke_in_the_old_shells_arrives_whole(imported, words_of, write_jobs):
    texts = [text for text in AWKWARD if text not in ("[0,1]", "{a: 1}", "true")]
    texts += ["[draft] 1", "[a][b]", "{x}", "no", "~", "a\x85b", "- a: b #c", "line\n\n"]
    write_jobs(a={f"+k{i}": text for i, text in enumerate(texts)})
    grid = imported("jobs", "--entry", "show")
    assert compose(words_of(grid.tasks[0])) == {f"k{i}": text for i, text in enumerate(texts)}
    assert "reaches Hydra as text; ${...} is not resolved" in grid.warnings
