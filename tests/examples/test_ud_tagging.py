"""The part-of-speech study in examples/ud-tagging."""

import importlib
import itertools
import json
import os
import random
import re
import runpy
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "ud-tagging"

# UPOS accuracy on the test sets of UD 2.5: UDPipe 1.2 as published, and the most frequent tag.
REFERENCE = {
    "UD_Marathi-UFAL": (77.7, 71.84),
    "UD_Telugu-MTG": (90.6, 72.54),
    "UD_Uyghur-UDT": (88.2, 82.89),
    "UD_Wolof-WTB": (92.6, 78.39),
}

SMALL_BILSTM = ["--hidden", "16", "--batch_words", "40", "--lr", "0.02", "--dropout", "0.1"]


@pytest.fixture(autouse=True)
def example_on_path(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture
def reader():
    return importlib.import_module("treebank")


def row(word_id, form, tag):
    return "\t".join([str(word_id), form, "_", tag, *"______"]) + "\n"


def conllu(sentences):
    return "".join(
        "".join(row(number, *word) for number, word in enumerate(words, start=1)) + "\n"
        for words in sentences
    )


@pytest.fixture
def treebank(tmp_path):
    """A language in which "run" needs its context, and most other words their ending."""
    folder = tmp_path / "UD_Toy"
    folder.mkdir()
    rng = random.Random(0)

    def word(ending, tag):
        return "".join(rng.choices("bdgkaeo", k=4)) + ending, tag

    def sentence():
        start = rng.choice([[("the", "DET"), ("run", "NOUN")], [("we", "PRON"), ("run", "VERB")]])
        rest = [word(*rng.choice([("ly", "ADV"), ("ish", "ADJ")])) for _ in range(rng.randrange(3))]
        return [*start, *rest, (".", "PUNCT")]

    for split, size in [("train", 60), ("dev", 20), ("test", 20)]:
        (folder / f"xx_toy-ud-{split}.conllu").write_text(conllu(sentence() for _ in range(size)))
    return folder


@pytest.fixture
def call(monkeypatch):
    """Run a script in this process, which imports PyTorch only once."""

    def run_main(script, *args):
        monkeypatch.setattr(sys, "argv", [script, *map(str, args)])
        runpy.run_path(str(EXAMPLE / f"{script}.py"), run_name="__main__")

    return run_main


@pytest.fixture
def study(call):
    def train_and_score(tagger, treebank, out, *options):
        call("train", "--tagger", tagger, "--treebank", treebank, "--out", out, *options)
        call("evaluate", "--model", out, "--treebank", treebank, "--out", out / "eval")
        return json.loads((out / "eval" / "metrics.json").read_text())

    return train_and_score


def run(script, *args):
    command = [sys.executable, str(EXAMPLE / f"{script}.py"), *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_reads_the_awkward_parts_of_conllu(reader, tmp_path, bom, newline):
    text = (
        "# text = del _\n"
        + row("1-2", "del", "_")
        + row(1, "de", "ADP")
        + row(2, "el", "DET")
        + row("2.1", "elided", "VERB")
        + row(3, "_", "PUNCT")
        + "\n\n"
        + row(1, "10 000", "NUM")
        + row(2, "#", "SYM")
        + row(3, "a\u2028b", "X").rstrip("\n")
    )
    path = tmp_path / "a.conllu"
    path.write_bytes((bom + text.replace("\n", newline)).encode())
    assert [(s.forms, s.tags) for s in reader.read_conllu(path)] == [
        (("de", "el", "_"), ("ADP", "DET", "PUNCT")),
        (("10 000", "#", "a\u2028b"), ("NUM", "SYM", "X")),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"2 b _ X _ _ _ _ _ _\n", "expected 10 tab-separated columns, found 1"),
        (row("two", "b", "X").encode(), 'expected word ID 2, found "two"'),
        (row(1, "b", "X").encode(), "put a blank line between sentences"),
        (row(2, "", "X").encode(), "FORM column is empty"),
        (row(2, "b", "_").encode(), "has no UPOS tag"),
        (row(2, "é", "X").encode("latin-1"), "not valid UTF-8"),
    ],
)
def test_bad_input_names_file_and_line(reader, tmp_path, line, message):
    path = tmp_path / "a.conllu"
    path.write_bytes(b"# comment\n" + row(1, "a", "X").encode() + line)
    with pytest.raises(reader.InputError, match=message) as error:
        list(reader.read_conllu(path))
    assert str(error.value).startswith(f"{path}:3: ")


def test_a_split_may_be_cut_into_several_files(reader, tmp_path):
    for part in "ba":
        (tmp_path / f"xx-ud-train-{part}.conllu").write_text(row(1, part, "X"))
    assert [s.forms for s in reader.read_split(tmp_path, "train")] == [("a",), ("b",)]


@pytest.mark.parametrize(
    ("text", "message"), [("# nothing\n", "no sentences"), (row(1, "_", "X"), "without its text")]
)
def test_a_split_without_text_is_refused(reader, tmp_path, text, message):
    (tmp_path / "xx-ud-train.conllu").write_text(text)
    with pytest.raises(reader.InputError, match=message):
        reader.read_split(tmp_path, "train")


@pytest.mark.parametrize("split", ["train", "dev"])
def test_a_missing_split_is_a_one_line_error(treebank, tmp_path, split):
    (treebank / f"xx_toy-ud-{split}.conllu").unlink()
    result = run("train", "--tagger", "majority", "--treebank", treebank, "--out", tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{treebank}: no {split} split")
    assert result.stderr.count("\n") == 1


def test_an_unfinished_model_is_not_scored(treebank, tmp_path):
    result = run("evaluate", "--model", tmp_path, "--treebank", treebank, "--out", tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{tmp_path}: no finished model")


@pytest.mark.parametrize("option", ["--epochs=0", "--dropout=1", "--margin=-1", "--hidden=8"])
def test_a_bad_setting_is_refused(study, treebank, tmp_path, capsys, option):
    with pytest.raises(SystemExit):
        study("perceptron", treebank, tmp_path, option)
    assert option.split("=")[0] in capsys.readouterr().err.splitlines()[-1]


def test_only_bilstm_needs_pytorch(study, treebank, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for script in EXAMPLE.glob("*.py"):
        if script.stem != "treebank":
            monkeypatch.delitem(sys.modules, script.stem, raising=False)
    for tagger in ["majority", "perceptron"]:
        assert study(tagger, treebank, tmp_path / tagger)["test_upos"] > 0
    with pytest.raises(SystemExit, match="pip install torch"):
        study("bilstm", treebank, tmp_path / "bilstm")


def test_training_never_reads_the_test_split(call, treebank, tmp_path):
    (treebank / "xx_toy-ud-test.conllu").write_text("not CoNLL-U")
    call("train", "--tagger", "perceptron", "--treebank", treebank, "--out", tmp_path)
    assert json.loads((tmp_path / "tagger.json").read_text())["tagger"] == "perceptron"


def test_majority_scores_in_percent(study, tmp_path):
    splits = {
        "train": [("a", "DET"), ("a", "DET"), ("a", "X"), ("b", "X"), ("c", "X")],
        "dev": [("a", "DET"), ("a", "X"), ("b", "X"), ("unseen", "X")],
        "test": [("a", "DET"), ("unseen", "NEW")],
    }
    for split, words in splits.items():
        (tmp_path / f"xx-ud-{split}.conllu").write_text(conllu([words]))
    assert study("majority", tmp_path, tmp_path / "out") == {"dev_upos": 75, "test_upos": 50}


def test_perceptron_learns_context_and_endings(study, treebank, tmp_path):
    assert study("majority", treebank, tmp_path / "majority")["test_upos"] < 80
    assert study("perceptron", treebank, tmp_path / "perceptron")["test_upos"] == 100


def test_perceptron_depends_on_the_seed_and_not_on_hash_order(treebank, tmp_path, monkeypatch):
    def model(seed, hash_seed):
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        options = ["--treebank", treebank, "--out", tmp_path, "--seed", seed, "--epochs", 2]
        run("train", "--tagger", "perceptron", *options).check_returncode()
        return importlib.import_module("perceptron").load(tmp_path).weights.tolist()

    assert model(0, "1") == model(0, "2") != model(1, "1")


@pytest.mark.parametrize("words", [1, 2, 5])
def test_viterbi_agrees_with_exhaustive_search(words):
    rng = importlib.import_module("numpy").random.default_rng(words)
    scores, transitions = rng.normal(size=(words, 3)), rng.normal(size=(3, 3))

    def total(path):
        return scores[range(words), path].sum() + transitions[path[:-1], path[1:]].sum()

    best = max(map(list, itertools.product(range(3), repeat=words)), key=total)
    assert importlib.import_module("perceptron").viterbi(scores, transitions).tolist() == best


def test_bilstm_learns_context_and_endings(study, treebank, tmp_path):
    pytest.importorskip("torch")
    assert study("bilstm", treebank, tmp_path, *SMALL_BILSTM, "--epochs", 8)["test_upos"] >= 97


def test_bilstm_scores_do_not_depend_on_the_batch(reader, treebank):
    torch = pytest.importorskip("torch")
    module = importlib.import_module("bilstm_network")
    vocabulary = module.Vocabulary.of(reader.read_split(treebank, "train"))
    network = module.Network(vocabulary, hidden=8).eval()
    sentences = [["we", "run"], ["the", "10 000", "run", "ఒక", "."], ["x"]]
    together = network(vocabulary.encode(sentences, network.device))
    apart = torch.cat([network(vocabulary.encode([s], network.device)) for s in sentences])
    assert torch.allclose(together, apart, atol=1e-5)


def test_bilstm_resumes_exactly_after_sigterm(call, treebank, tmp_path, monkeypatch, capsys):
    torch = pytest.importorskip("torch")
    if torch.cuda.is_available():
        pytest.skip("CUDA kernels are not bit-for-bit repeatable")
    bilstm = importlib.import_module("bilstm")
    options = ["--tagger", "bilstm", "--treebank", treebank, *SMALL_BILSTM, "--epochs", 3]
    call("train", *options, "--out", tmp_path / "whole")

    step = bilstm.Trainer.step

    def step_then_warn(trainer, batch):
        step(trainer, batch)
        if trainer.progress.steps == 8:  # in the middle of the second epoch
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(bilstm.Trainer, "step", step_then_warn)
    call("train", *options, "--out", tmp_path / "cut")
    assert [path.name for path in (tmp_path / "cut").iterdir()] == ["checkpoint.pt"]
    with pytest.raises(SystemExit, match="differs in seed"):
        call("train", *options, "--out", tmp_path / "cut", "--seed", 1)
    call("train", *options, "--out", tmp_path / "cut")

    assert "resuming after step 8" in capsys.readouterr().out
    whole, cut = (torch.load(tmp_path / name / "checkpoint.pt") for name in ["whole", "cut"])
    assert whole["progress"] == cut["progress"]
    for part in ["network", "average", "best"]:
        torch.testing.assert_close(cut[part], whole[part], rtol=0, atol=0)


def test_the_old_file_stays_until_the_new_one_is_complete(tmp_path):
    path = tmp_path / "checkpoint.pt"
    path.write_bytes(b"old")
    with importlib.import_module("tagger").atomic_write(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"


def test_both_grids_train_the_same_models():
    yaml = pytest.importorskip("yaml")
    main, cross = (
        yaml.safe_load((EXAMPLE / name).read_text()) for name in ["config.yaml", "cross.yaml"]
    )
    assert cross["axes"].pop("target") == main["axes"]["lang"]
    assert cross["stages"]["train"].pop("per") == ["experiment", "lang", "replica"]
    assert json.dumps(cross).replace("{target}", "{lang}") == json.dumps(main)


def test_the_commands_and_the_notebook_on_the_page(project, treebank, monkeypatch, capsys):
    grid, page = "examples/ud-tagging/config.yaml", (EXAMPLE / "README.md").read_text()
    shutil.copytree(EXAMPLE, project.root / "examples/ud-tagging")
    shutil.copytree(treebank, project.root / "data/ud/UD_Toy")
    project.edit(", ".join(REFERENCE), "UD_Toy", grid)
    project.edit("replicas: 3", "replicas: 2", grid)
    project.snakemake("--configfile", grid, "--config", "select=majority.*,perceptron.*")

    commands = re.findall(r"^expgrid (.*)\$grid$", page, re.MULTILINE)
    printed = "".join(project.expgrid(*shlex.split(words), grid).out for words in commands)
    assert r"test\_upos" in printed
    assert "seeds 0, 1" in printed
    assert ">perceptron<" in (project.root / "curves.svg").read_text()
    assert (project.root / "scores.pdf").stat().st_size

    monkeypatch.chdir(project.root)
    (notebook,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(notebook, cells := {})
    assert list(cells["dev"].step) == [*range(1, 11)] * 2
    kept = cells["runs"].query("variant == 'perceptron'").dev_upos
    assert list(cells["peaks"].value) == pytest.approx(list(kept), abs=0.01)
    assert capsys.readouterr().out.count("UD_Toy") == 2


@pytest.mark.skipif(not os.environ.get("UD_TREEBANKS"), reason="UD_TREEBANKS is not set")
@pytest.mark.parametrize("name", REFERENCE)
def test_accuracy_against_published(study, tmp_path, name):
    folder = Path(os.environ["UD_TREEBANKS"]) / name
    if not folder.is_dir():
        pytest.skip(f"{folder} is missing")
    udpipe, majority = REFERENCE[name]
    measured = study("majority", folder, tmp_path / "majority")["test_upos"]
    assert measured == pytest.approx(majority, abs=0.01)
    assert study("perceptron", folder, tmp_path / "perceptron")["test_upos"] >= udpipe - 1.5
