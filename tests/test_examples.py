"""The tutorials' programs, run as a user runs them."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

EXAMPLES = Path(__file__).parents[1] / "examples"


def load(name):
    return runpy.run_path(f"{EXAMPLES / name}.py")


@pytest.fixture
def run(capsys, monkeypatch):
    def output(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(f"{EXAMPLES / name}.py", run_name="__main__")
        return capsys.readouterr().out

    return output


def figures(label, text):
    return [float(figure) for figure in re.findall(rf"{label} +(-?[\d.]+)", text)]


def as_on_windows(path, text):
    path.write_bytes(("\ufeff" + text + "\n\n").replace("\n", "\r\n").encode())
    return path


def test_the_umbrella_world_has_the_textbooks_answer(run):
    assert "0.8673" in run("umbrella")


def test_each_line_of_the_trellis_adds_up(run):
    output = run("weather")
    sums = re.findall(r"day \d \w+ +(.*) = (.*)", output)
    assert len(sums) == 2 * 9 + 3 * 5
    for terms, total in sums:
        assert eval(terms) == pytest.approx(float(total), rel=1e-3)
    assert figures(r"seen\) =", output) == pytest.approx([0.0343037, 0.0269014], rel=1e-6)


def test_the_weather_takes_a_diary(run, tmp_path):
    diary = as_on_windows(tmp_path / "days.csv", "Day,Seen\n1,Dry\n2,damp\n3,soggy\n")
    assert "= 0.0269014\n" in run("weather", diary)


def test_later_returns_leave_earlier_regimes_unchanged():
    markets = load("markets")
    days = markets["simulate"]()[:1300]
    returns = days["change"].to_numpy()
    probs = markets["turbulence"](returns)
    assert np.mean((probs[750:] > 0.5) == days["truth"][750:].to_numpy()) > 0.9
    for day in 1000, 1100:  # on the day of a refit, and between two
        other = markets["turbulence"](np.r_[returns[:day], 5 * returns[day:]])
        assert_array_equal(other[:day], probs[:day])
        assert other[day] != probs[day]


def test_prices_may_come_newest_first(run, tmp_path):
    prices = 100 * np.exp(load("markets")["simulate"]()["change"][:1000].to_numpy().cumsum() / 100)
    rows = [f"{np.datetime64('2000-01-01') + day},{price}\n" for day, price in enumerate(prices)]
    rising = as_on_windows(tmp_path / "rising.csv", "".join(["date,close\n", *rows]))
    falling = as_on_windows(tmp_path / "falling.csv", "".join(["Date,Last\n", *rows[::-1]]))
    assert run("markets", rising) == run("markets", falling, "last")
    with pytest.raises(SystemExit, match="no column 'close', only 'Date', 'Last'"):
        run("markets", falling)


def test_a_turbulent_close_foretells_a_wider_move(run):
    calm, turbulent = figures("deviation of", run("markets"))
    assert turbulent > 2 * calm


def test_the_tagger_learns_a_made_up_language(run):
    assert figures("accuracy", run("tagging"))[0] > 98


def test_the_tagger_learns_english(run, data):
    assert (
        figures("accuracy", run("tagging", data / "ewt_train.tsv", data / "ewt_test.tsv"))[0] > 93
    )


def test_the_crf_tells_people_from_places(run):
    assert figures("entity F1", run("entities"))[0] > 95


def test_the_crf_takes_other_tags(run, tmp_path):
    path = as_on_windows(tmp_path / "tags.txt", "-DOCSTART- O\n\nfish NOUN\nfish VERB\n\n" * 5)
    assert run("entities", path, path) == "accuracy 100.00% on 10 words\n"


def test_simulated_words_are_recognised(run):
    assert run("digits") == "accuracy 100.00% on 15 recordings\n"


def test_simulated_stretches_have_their_share_of_g_and_c(run):
    assert figures("-rich:", run("gc_content")) == pytest.approx([40, 60], abs=1)


def test_phage_lambda_has_its_known_segments(run, data, tmp_path):
    path = as_on_windows(tmp_path / "lambda.fa", (data / "lambda_phage.fa").read_text().lower())
    output = run("gc_content", path)
    assert figures("log-likelihood", output) == pytest.approx([-66678.0713], abs=1e-4)
    starts = [int(line.split("\t")[1]) for line in output.splitlines()[3:]]
    assert starts == [0, 176, 22499, 31224, 33186, 38365, 46493]


def test_planted_genes_are_found_on_both_strands(run):
    example = load("genes")
    genome, planted = example["simulate"]()
    rows = [line.split("\t") for line in run("genes").splitlines()]
    found = [(name, int(start), int(stop), strand) for name, start, stop, _, _, strand in rows]
    for _, start, stop, strand in found:
        gene = genome["simulated"][start:stop]
        first, *inner, last = re.findall(
            "...", gene if strand == "+" else example["opposite"](gene)
        )
        assert first in example["STARTS"]
        assert last in example["STOPS"]
        assert not set(inner) & set(example["STOPS"])

    def ends(genes):
        return [(stop if strand == "+" else start, strand) for _, start, stop, strand in genes]

    assert ends(found) == ends(planted)
    assert len(set(found) & set(planted)) > len(planted) / 2


def test_a_planted_motif_is_recovered(run):
    consensus, *sites = run("proteins").splitlines()
    assert consensus == "Consensus: GHCWEYKPDM"
    by_probability = sorted(map(str.split, sites), key=lambda site: float(site[3]))
    likeliest = {name: place for name, place, _, _ in by_probability}
    assert len(likeliest) == 30
    assert all(name.startswith(f"planted_at_{place}_") for name, place in likeliest.items())


def test_simulated_animals_have_their_step_lengths(run):
    means = re.search(r"step mean +(\S+) \S+ +(\S+)", run("animals")).groups()
    assert list(map(float, means)) == pytest.approx([0.4, 3], rel=0.05)


def test_the_elk_have_their_known_likelihood(run, data):
    output = run("animals", data / "elk.csv", "dist_water_z")
    assert figures("log-likelihood", output) == pytest.approx([-1884.7467], abs=2e-4)


@pytest.mark.parametrize(
    "name",
    [
        "weather",
        "markets",
        "tagging",
        "entities",
        "digits",
        "gc_content",
        "genes",
        "proteins",
        "animals",
    ],
)
def test_a_wrong_path_is_named(run, name, tmp_path):
    paths = [tmp_path / "absent.txt"] * (2 if name in ("tagging", "entities") else 1)
    with pytest.raises(SystemExit, match=r"No such file.*absent\.txt"):
        run(name, *paths)
