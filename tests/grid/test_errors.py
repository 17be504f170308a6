"""Bad input gets one message with file, line, cause and remedy."""

import time

import pytest

from expgrid.errors import UserError
from expgrid.sites.load import choose_site
from harness.grids import load

GOOD = """\
axes: {lang: [es, eu]}
replicas: 2
experiments:
  mlp:
    params: {hidden: 8}
    sweep: {lr: [0.1, 0.01]}
  bigram: {params: {lr: 1}}
stages:
  train:
    command: |
      echo start
      train {lang} --lr {lr}
    resources: {gpus: 1, time: 1h}
"""
COMMAND = "train {lang} --lr {lr}"
END = "time: 1h}\n"

# What to replace, by what, and the line and words of the message.
FAULTS = [
    ("gpus: 1", "gpu: 1", 13, 'stages.train.resources: unknown key "gpu"; did you mean "gpus"?'),
    ("replicas", "replica", 2, 'did you mean "replicas"?'),
    ("gpus: 1", "gpus:1", 13, "put a space after the colon"),
    (END, END + "replicas: 3\n", 14, "repeated from line 2"),
    ("replicas: 2", "replicas: two", 2, "write a whole number"),
    ("replicas: 2", "replicas: true", 2, "write a whole number"),
    ("replicas: 2", "replicas: 0", 2, "greater than or equal to 1"),
    ("1h", "90", 13, "write it like 90s, 45m, 3h"),
    ("1h", '"1:30"', 13, "not a clear duration"),
    ("gpus: 1", "mem: 32", 13, "write it like 500M or 32G"),
    (END, END + "    signal: USER1\n", 14, 'did you mean "USR1"?'),
    (END, END + "    grace: 2h\n", 14, "is not shorter than the time"),
    (", time: 1h}", "}\n    on_timeout: done", 14, "set resources.time"),
    (END, END + "    needs: [prepare]\n", 14, '"prepare" is not another stage'),
    (END, END + "    per: [langs]\n", 14, 'did you mean "lang"?'),
    (END, END + "    per: [lang]\n", 12, 'add "experiment" to the per of train'),
    (END, END + "    inputs: [grid.yml]\n", 14, 'matches no file; did you mean "grid.yaml"?'),
    (END, END + "    inputs: ['{dir}/x']\n", 14, "{dir} cannot be used here"),
    (END, END + "    outputs: [../model]\n", 14, "is not under {dir}"),
    (END, END + "    metrics: {acc: 'acc=.*'}\n", 14, "one pair of parentheses"),
    (END, END + "    metrics: {acc: '('}\n", 14, "not a regular expression"),
    (END, END + "    env: {A-B: 1}\n", 14, "use letters, digits and _"),
    (END, END + "    needs: eval\n  eval: {command: x}\n", 9, "stages need each other"),
    (END, END + "    env: {CUDA_VISIBLE_DEVICES: 3}\n", 14, "local.gpus"),
    ("--lr {lr}\n", "\n    outputs: model-{lr}\n", 6, "no stage uses this key"),
    (END, END + "    copies: 2\n", 14, "belongs to a worker stage"),
    (END, END + "  w: {command: x, during: trian}\n", 14, 'did you mean "train"?'),
    (END, END + "  w: {command: x, during: train, needs: train}\n", 14, "cannot need it"),
    (END, END + "  w: {command: x, during: train, slices: 2}\n", 14, "run as long as train"),
    (END, END + "  w: {command: x, during: train, copies: 99999999}\n", 14, "over the limit"),
    ("--lr {lr}", "--lr {lr} {copy}", 12, "unknown placeholder {copy}"),
    ("--lr {lr}", "--lr {lr} {hiden}", 12, 'did you mean "hidden"?'),
    ("--lr {lr}", "--lr {lr} {hidden}", 12, 'bigram.es.0 has no parameter "hidden"'),
    ("--lr {lr}", "--lr {lr:.3f}", 12, "write {lr} or {lr:raw}"),
    ("--lr {lr}", "{lr} | awk '{print}'", 12, "for the braces: {{print}}"),
    ("--lr {lr}", r"\{lr}", 12, "remove the backslash"),
    ("--lr {lr}", "$(( {lr} + 1 ))", 12, "as arithmetic"),
    (COMMAND, "train {lr}", 1, "axes.lang: no stage uses this axis"),
    (COMMAND, "train {lang}", 6, "sweep.lr: no stage uses this key"),
    ("hidden: 8", "seed: 8", 5, "the replicas would all be the same"),
    ("hidden: 8", "optimizer: {lr: 1}", 5, "use names like optimizer.lr"),
    ("  train:", "  store:", 9, '"store" is reserved'),
    ("  train:", "  tables:", 9, '"tables" is reserved'),
    ("lang: [es, eu]", "lang: [es, es]", 1, "are both named"),
    ("lang: [es, eu]", "lang: [es, ES]", 1, "differ only in letter case"),
    ("lang: [es, eu]", 'lang: ["a b", "a/b"]', 1, "are both named"),
    ("lang: [es, eu]", "lang: []", 1, "has no values"),
    ("{lang: [es, eu]}", "\n  lang: es, eu", 2, "write a list like [a, b]"),
    ("lang: [es, eu]", "lang: [es], dir: [a]", 1, "{dir} already has a meaning"),
    (END, END + "exclude: [{lang: [es, ue]}]\n", 14, '"ue" matches nothing'),
    (END, END + "exclude: [{experiment: mpl}]\n", 14, 'did you mean "mlp"?'),
    (END, END + "exclude: [{language: es}]\n", 14, 'did you mean "lang"?'),
    (END, END + "exclude: [{experiment: bigram, lr: 0.1}]\n", 14, "no run matches all of these"),
    (END, END + "exclude: [{lang: '*'}]\n", 14, "excludes every run"),
    (END, END + "overrides: [{params: {lr: 2}}]\n", 14, '"when" is missing'),
    (END, END + "overrides: [{when: {lang: es}, resources: {trian: {}}}]\n", 14, '"train"?'),
    (END, END + "results: .\n", 14, "a folder of its own"),
    (END, END + "---\nreplicas: 1\n", 14, "a second YAML document"),
    (
        END,
        END + "  eval:\n    command: {python} eval.py\n",
        15,
        "put quotes around text that begins",
    ),
    (END, END + "    inputs: [data/{lang}]\n", 14, "put quotes around text"),
    ("    sweep", "\tsweep", 6, "indent with plain spaces"),
    ("hidden: 8", "hidden: *size", 5, "define &size above it"),
    ("hidden: 8", "hidden: !!python/name:os.system x", 5, "put the value in quotes"),
    ("hidden: 8", r'hidden: "\0"', 5, "NUL"),
    ("hidden: 8", "hidden: \x07", 5, "a control character"),
    ("hidden: 8", "hidden: " + "[" * 50 + "]" * 50, 5, "nested more than"),
    (END, END + "    metrics: {a: '%s'}\n" % ("(" * 5000), 14, "not a regular expression"),
    (END, END + "    metrics: {a: '(.{99999999999})'}\n", 14, "not a regular expression"),
    (GOOD, "", 1, '"experiments" is missing'),
    (GOOD, "- a\n", 1, "found a list; write key: value pairs"),
]


@pytest.mark.parametrize(("old", "new", "line", "words"), FAULTS, ids=[f[3][:40] for f in FAULTS])
def test_a_fault_is_named_with_its_line(tmp_path, old, new, line, words):
    assert old in GOOD
    with pytest.raises(UserError) as raised:
        load(tmp_path, GOOD.replace(old, new))
    assert str(raised.value).startswith(f"grid.yaml:{line}: ")
    assert words in str(raised.value)
    assert "\n" not in str(raised.value)


def test_text_that_is_not_utf8_is_refused_rather_than_guessed(tmp_path):
    with pytest.raises(UserError, match=r"grid.yaml:5: .*save the file as UTF-8"):
        load(tmp_path, GOOD.replace("8", "año").encode("latin-1"))


ALIAS_BOMB = "x-0: &a0 [x, x]\n" + "".join(
    f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(60)
)
HUGE_SWEEP = ", ".join(f"k{n}: [1, 2, 3]" for n in range(60))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ALIAS_BOMB + GOOD, "once aliases are expanded"),
        (GOOD.replace("replicas: 2", "replicas: 1000000000000"), "over the limit of 1,000,000"),
        (
            GOOD.replace("{lr: [", f"{{{HUGE_SWEEP}, lr: [").replace(COMMAND, "{lang} {args}"),
            "over the limit of 1,000,000",
        ),
    ],
    ids=["aliases", "replicas", "sweep"],
)
def test_a_grid_beyond_the_limits_is_refused_without_expanding_it(tmp_path, text, words):
    before = time.process_time()
    with pytest.raises(UserError, match=words):
        load(tmp_path, text)
    assert time.process_time() - before < 10  # expanding it would take years


def anchors(first, later, count):
    lines = (f"x-{n + 1}: &a{n + 1} {later.replace('*', f'*a{n}')}\n" for n in range(count))
    return f"x-0: &a0 {first}\n{''.join(lines)}"


NESTED = "nested more than 40 deep; flatten it"
BOMBS = {
    "lists": ("x: " + "[" * 100_000 + "]" * 100_000, NESTED),
    "unclosed lists": ("[" * 100_000, NESTED),
    "mappings": ("x: " + "{" * 100_000, NESTED),
    "mappings with keys": ("x: " + "{a: " * 100_000, NESTED),
    "block lists": ("- " * 100_000, NESTED),
    "block mappings": ("".join(f"{' ' * n}a:\n" for n in range(2000)), NESTED),
    "merges": ("x: " + "{<<: " * 100_000, NESTED),
    "depth by aliases": (anchors("x", "[[[*]]]", 1000), NESTED),
    "text by aliases": (anchors("x" * 100_000, "[*, *, *]", 9), "64 MiB once aliases"),
    "brackets beside another fault": ("x: a: '" + "[" * 100_000 + "'", "not valid YAML"),
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_a_bomb_in_either_file_is_refused_at_once(tmp_path, bomb):
    text, words = BOMBS[bomb]
    (tmp_path / "config").mkdir()
    (tmp_path / "config/sites.yaml").write_text(text)
    before = time.process_time()
    with pytest.raises(UserError, match=rf"^grid.yaml:\d+: .*{words}"):
        load(tmp_path, text)
    with pytest.raises(UserError, match=rf"^config/sites.yaml:\d+: .*{words}"):
        choose_site(tmp_path)
    assert time.process_time() - before < 1


@pytest.mark.parametrize("link", ["{<<: *}", "{<<: [*]}"])
def test_a_long_chain_of_merges_is_not_deep(tmp_path, link):
    text = anchors("{hidden: 9}", link, 100) + GOOD.replace("{hidden: 8}", "*a100")
    assert load(tmp_path, text).file.experiments["mlp"].params == {"hidden": "9"}


@pytest.mark.parametrize(
    ("text", "site", "message"),
    [
        ("a:\n  slurm: {acount: x}\n", None, r'sites.yaml:2: a.slurm: .* did you mean "account"'),
        ("a:\n  slurm: {extra: '\"x'}\n", None, r"sites.yaml:2: a.slurm.extra: .*unclosed quote"),
        ("cedar: {}\n", "ceder", r'no site named "ceder"; did you mean "cedar"'),
        ("default:\n  stages: {train: {resources: {time: 2h}}}", None, "decides its result"),
    ],
)
def test_faults_in_the_site_file(tmp_path, text, site, message):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/sites.yaml").write_text(text)
    grid = load(tmp_path, GOOD + "    on_timeout: done\n")
    with pytest.raises(UserError, match=message):
        choose_site(tmp_path, site).check(grid)
