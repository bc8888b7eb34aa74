"""Each command gives what the library does, and behaves as a command should."""

import gzip
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import forback as fb
from forback.cli import datasets, following

STICKY = [[0.9, 0.1], [0.15, 0.85]]
COUNTS = fb.HMM([0.4, 0.6], STICKY, fb.Poisson([2, 11]), states=["calm", "wild"], columns=["n"])
DNA = fb.HMM(
    [0.5, 0.5], STICKY, fb.Categorical([[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]], "ACGT")
)
N, STATES = COUNTS.sample(120, seed=0)
SITES = np.array(["north", "south", "007"])[np.arange(120) % 3]
FRAME = pl.DataFrame({"year": 1900 + np.arange(120) // 3, "site": SITES, "n": N})
VERBS = "fit", "smooth", "filter", "decode", "score", "forecast", "sample", "report"
COMMAND = sys.executable, "-m", "forback"


@pytest.fixture(autouse=True)
def _files(run):
    fb.save(COUNTS, "m.json")
    fb.save(DNA, "dna.json")
    FRAME.write_csv("a.csv")


@pytest.mark.parametrize("part", [1 << 22, 50])
def test_answers_come_in_the_order_of_the_rows(run, monkeypatch, part):
    monkeypatch.setattr(datasets, "_PART", part)
    for verb in "smooth", "filter":
        table, expected = (
            run(f"{verb} m.json a.csv --by site").table,
            getattr(COUNTS, verb)(N, by=SITES),
        )
        assert table.columns == ["year", "site", "state", "p_calm", "p_wild"]
        assert table["year", "site"].equals(FRAME["year", "site"])
        assert table["state"].to_list() == expected.labels.tolist()
        assert_allclose(table["p_wild"], expected.probs[:, 1], rtol=1e-12)
    path = run("decode m.json a.csv --by site --keep n").table
    assert path["state"].to_list() == COUNTS.viterbi(N, by=SITES).labels.tolist()
    assert path["n"].to_list() == N.tolist()
    each = run("score m.json a.csv --by site --per-sequence").table
    assert each["site"].to_list() == ["north", "south", "007"]
    assert_allclose(each["log_likelihood"], COUNTS.log_likelihood(N, by=SITES, per_sequence=True))
    assert_allclose(run("score m.json a.csv").table.item(), COUNTS.log_likelihood(N))


def test_segments_of_a_table(run):
    table, expected = (
        run("decode m.json a.csv --by site --segments").table,
        COUNTS.viterbi(N, by=SITES),
    )
    assert table.rows() == [
        (s.sequence, 1900 + s.start, 1899 + s.stop, s.stop - s.start, s.label)
        for s in expected.segments()
    ]


@pytest.mark.parametrize("lag", [0, 3, 500])
def test_a_lag_is_the_same_from_a_file_and_from_a_pipe(run, monkeypatch, lag):
    monkeypatch.setattr(following, "_ROWS_AT_ONCE", 7)
    own = N[::3]
    expected = [COUNTS.smooth(own[: t + lag + 1]).probs[t, 0] for t in range(len(own))]
    for data, stdin in ("a.csv", None), ("-", FRAME.write_csv()):
        table = run(f"filter m.json {data} --by site --lag {lag}", stdin=stdin).table
        assert len(table) == len(N)
        assert_allclose(table.filter(site="north")["p_calm"], expected, atol=1e-12)
    for data in "b.csv", "-":
        text = "n\n1\n2\n3\n4\n5\n6\n7\n8\n9.5\n"
        ran = run(f"filter m.json {data} --lag {lag}", b_csv=text, stdin=text)
        assert "9.5 in row 10, column 'n', but Poisson" in ran.error


@pytest.mark.parametrize(
    ("header", "row"), [(b"", b"%b\n"), (b"At the gate\nn\n", b"%b\n"), (b"v n\n", b"0.5 %b\n")]
)
def test_filter_prints_each_row_as_soon_as_it_is_final(header, row):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*COMMAND, "filter", "m.json", "--lag", "1"], **pipes) as process:
        process.stdin.write(header + row % b"1")
        assert process.stdout.readline() == b"state,p_calm,p_wild\n"
        for count, answer in (b"14", b"calm"), (b"NA", b"wild"):
            process.stdin.write(row % count)
            assert process.stdout.readline().startswith(answer)
        process.stdin.close()
        assert len(process.stdout.readlines()) == 1
    assert process.returncode == 0


def test_a_closed_pipe_ends_it_quietly():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "sample", "m.json", "-n", "900000"], **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_the_old_file(number):
    Path("out.csv").write_text("old")
    before = set(os.listdir())
    words = [*COMMAND, "smooth", "m.json", "-", "-o", "out.csv"]
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen(words, stdin=subprocess.PIPE, preexec_fn=heeding) as process:
        while set(os.listdir()) == before and process.poll() is None:  # until it has a draft
            process.stdin.write(b"3\n" * 500_000)
        time.sleep(0.5)
        process.send_signal(number)
        assert process.wait(timeout=60) == 128 + number
    assert (Path("out.csv").read_text(), set(os.listdir())) == ("old", before)


def test_a_failed_run_leaves_the_old_file_and_no_run_replaces_its_input(run):
    assert run("smooth m.json b.csv -o out.csv", b_csv="n\n1\n-1\n", out_csv="old").code == 1
    assert Path("out.csv").read_text() == "old"
    assert run("smooth m.json a.csv -o ./a.csv").code == 2
    assert Path("a.csv").read_text() == FRAME.write_csv()


def test_help_has_examples_and_loads_no_heavy_library(run):
    for verb in VERBS:
        assert f"forback {verb}" in run(f"{verb} --help").out.partition("Example:")[2]
    ran = subprocess.run(
        [sys.executable, "-Ximporttime", *COMMAND[1:], "--help"], capture_output=True
    )
    assert b"Usage" in ran.stdout
    assert not any(name in ran.stderr.split() for name in (b"numba", b"numpy", b"polars"))


def test_the_extension_picks_the_format(run):
    expected = run("smooth m.json a.csv").table
    for name in "o.parquet", "o.tsv", "o.csv.gz":
        assert run("smooth m.json a.csv -o", name).out == ""
    assert pl.read_parquet("o.parquet")["p_calm"].equals(expected["p_calm"])
    assert pl.read_csv("o.tsv", separator="\t").equals(expected)
    assert pl.read_csv(gzip.decompress(Path("o.csv.gz").read_bytes())).equals(expected)
    assert "end the name in" in run("smooth m.json a.csv -o o.xlsx").error
    assert "BED is for FASTA" in run("decode m.json a.csv -o o.bed").error


def test_text_stays_text_in_a_spreadsheet(run):
    fb.save(fb.HMM([1], [[1]], fb.Poisson([1]), states=["=1+1"], columns=["n"]), "f.json")
    ran = run("decode f.json b.csv --keep @id", b_csv="@id,n\n+A1,1\n-2.5,1\nplain,1\n")
    assert ran.out == "'@id,state\n'+A1,'=1+1\n-2.5,'=1+1\nplain,'=1+1\n"


def test_fasta(run):
    text = ">one first\r\naaTTat\r\nNNgcgcGC\r\n\r\n>empty\n>two\nCCGRGG"
    letters = [[None if c in "NR" else c for c in word] for word in ("AATTATNNGCGCGC", "CCGRGG")]
    table = run("smooth dna.json a.fa.gz", a_fa_gz=gzip.compress(text.encode())).table
    assert table["record", "position"].rows()[13:15] == [("one", 14), ("two", 1)]
    assert_allclose(table["p_1"], DNA.smooth(letters).probs[:, 1])
    assert run("decode dna.json - -o a.bed", stdin=text).code == 0
    assert Path("a.bed").read_text() == "one\t0\t8\t0\none\t8\t14\t1\ntwo\t0\t6\t1\n"
    assert "'E' in position 3 of 'b'" in run("score dna.json b.fa", b_fa=">a\nAC\n>b\nACE").error
    assert "letters" in run("score m.json b.fa").error
    assert 'begin with ">"' in run("score dna.json c.fa", c_fa="ACGT").error


def test_symbols_are_matched_by_their_text(run):
    family = fb.Categorical([[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]], ["NA", 2, "Élan"], missing=["?"])
    fb.save(model := fb.HMM([0.5, 0.5], STICKY, family), "s.json")
    ran = run("score s.json b.csv", b_csv="kind\nNA\n2.0\n E\u0301LAN\n?\nn/a\n")
    assert_allclose(ran.table.item(), model.log_likelihood(["NA", 2, "Élan", None, None]))
    assert "'walk' in row 3" in run("score s.json b.csv", b_csv="kind\n2\nwalk\n").error


def test_an_impossible_row_is_named(run):
    fb.save(fb.HMM([1], [[1]], fb.Poisson([0]), columns=["n"]), "z.json")
    text = "id,n\na,0\nb,0\na,0\nb,3\n"
    assert (
        "impossible under this model at row 5"
        in run("smooth z.json b.csv --by id", b_csv=text).error
    )
    assert run("score z.json b.csv").table.item() == -np.inf


def test_forecast(run):
    table, expected = (
        run("forecast m.json a.csv --by site -n 4").table,
        COUNTS.forecast(N, 4, by=SITES),
    )
    assert table["site", "steps_ahead"].row(5) == ("south", 2)
    assert_allclose(table["n_mean"], expected.mean().ravel())
    assert_allclose(table["n_high"], expected.quantile(0.95).ravel())


def test_a_model_with_several_families_and_covariates_goes_round(run):
    moves = fb.LogitTransitions([[0, -2], [-2, 0]], [[0, 1], [-1, 0]], ["z"])
    kinds = fb.Categorical([[0.8, 0.2], [0.1, 0.9]], ["walk", "rest"])
    parts = {"kind": kinds, ("u", "v"): fb.Gaussian([[0, 0], [5, 3]], np.ones((2, 2)))}
    fb.save(fb.HMM([0.5, 0.5], moves, parts), "c.json")
    pl.DataFrame({"z": np.random.default_rng(0).normal(size=150)}).write_csv("z.csv")
    assert "covariates" in run("sample c.json").error
    drawn = run("sample c.json z.csv --sequences 3 --seed 1").table
    assert drawn.columns == ["sequence", "t", "kind", "u", "v", "z", "state"]
    drawn.write_csv("b.csv")
    ran = run("fit b.csv -k 2 --by sequence --covariates z --columns kind,u,v -o f.json")
    expected = fb.fit(
        drawn, 2, {"kind": "categorical", ("u", "v"): "gaussian"}, by="sequence", covariates="z"
    )
    assert f"{expected.log_likelihood:.4f}" in ran.out
    assert_allclose(run("score f.json b.csv").table.item(), expected.log_likelihood, atol=1e-4)
    ahead = run("forecast f.json b.csv --future z.csv").table
    assert {"p_kind_rest", "u_mean", "v_high"} < set(ahead.columns)
    assert len(ahead) == 450
    assert run("report f.json b.csv -o r.html").code == 0
    assert "rest" in Path("r.html").read_text("utf-8")


def test_fit_says_what_it_chose(run):
    ran = run("fit a.csv --states 1-3 -o f.json")
    assert "'year' (a time), 'site'" in ran.messages
    assert "'n' as poisson" in ran.messages
    assert "favours 2 states" in ran.out
    assert_allclose(fb.load("f.json").emissions.rates, [2, 11], rtol=0.2)
    assert run("fit a.csv -k 2").out.lstrip().startswith("{")


def test_fit_from_labels_and_with_names(run):
    FRAME.with_columns(known=pl.Series(["calm", "wild"])[STATES]).write_csv("b.csv")
    assert run("fit b.csv --labels known -o f.json").code == 0
    model = fb.load("f.json")
    assert model.states == ("calm", "wild")
    assert_allclose(model.emissions.rates, [N[k == STATES].mean() for k in (0, 1)])
    assert run("fit a.csv --states low,high -o f.json").code == 0
    assert fb.load("f.json").states == ("low", "high")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-k 2 --emissions poisson --lags 1", "--lags is not an option"),
        ("-k 2 --columns site --emissions poisson", "'north' in row 2, column 'site'"),
        ("-k 2 --emissions n=bernoulli", "column 'n', but Bernoulli"),
        ("-k 2 --by plot", "no column 'plot'"),
        ("-k 2 -o nowhere/f.json", "nowhere/f.json: No such file"),
    ],
)
def test_fit_refuses(run, options, message):
    assert message in run(f"fit a.csv {options}").error


@pytest.mark.parametrize(
    "options", ["", "-k 5-2", "-k 0", "-k 2 --emissions gauss", "-k 2 --lag 1"]
)
def test_bad_options_exit_with_2(run, options):
    assert run(f"fit a.csv {options}").code == 2


@pytest.mark.parametrize(
    ("cells", "symbols"),
    [("TRUE FALSE", ("FALSE", "TRUE")), ("W 2 1 3", ("1", "2", "3", "W")), ("10 2 2.0", (2, 10))],
)
def test_a_categorical_model_reads_its_own_training_file(run, cells, symbols):
    text = "stage\n" + "\n".join(cells.split() * 9)
    ran = run("fit b.csv -k 1 --emissions categorical -o f.json", b_csv=text)
    assert fb.load("f.json").emissions.symbols == symbols
    assert f"{run('score f.json b.csv').table.item():.4f}" in ran.out


@pytest.mark.parametrize(
    ("name", "cells", "modelled"),
    [
        ("year", 2000 + np.arange(40) % 4, False),
        ("Elapsed (s)", (np.arange(40) / 30).round(3), False),
        ("event-id", np.random.default_rng(0).integers(10**6, size=40), False),
        ("UV index", np.random.default_rng(0).random(40), True),
        ("time", np.random.default_rng(0).random(40), True),
    ],
)
def test_what_counts_as_an_observation(run, name, cells, modelled):
    pl.DataFrame({name: cells, "x": np.sin(np.arange(40))}).write_csv("b.csv")
    assert run("fit b.csv -k 1 -o f.json").code == 0
    assert fb.load("f.json").columns == (name, "x")[not modelled :]


def test_report(run):
    assert run("report m.json a.csv --by site").out.lower().startswith("<!doctype html>")
    assert run("report dna.json a.fa -o a.png", a_fa=">a\n" + "ATTAGCGC" * 50).code == 0
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("earthquakes.csv", "-k 3", -328.5275),
        ("earthquakes.csv", "-k 3 --start stationary", -329.4603),
        ("elk.csv", "-k 2 --by ID --columns step,angle --covariates dist_water_z", -1884.7467),
        ("geyser.csv", "-k 2 --columns waiting", -1092.3995),
        ("speed.csv", "-k 2 --by series --columns rt,corr", -296.1078),
        (
            "fedfunds.csv",
            "-k 2 --columns fedfunds --lags 1 --covariance tied --start stationary",
            -264.71,
        ),
        ("lambda_phage.fa", "-k 2", -66678.0713),
    ],
)
def test_two_commands_give_the_known_value(run, data, name, options, expected):
    assert run(f"fit {options} -o f.json", data / name).code == 0
    assert_allclose(run("score f.json", data / name).table.item(), expected, atol=0.05)


def test_the_readmes_simulation(run):
    model = Path(__file__).parents[2] / "examples" / "weather.json"
    assert run("sample --steps 1000 --seed 0 -o days.csv", model).code == 0
    found = run("decode", model, "days.csv").table["state"]
    assert (found == pl.read_csv("days.csv")["state"]).mean() > 0.95
