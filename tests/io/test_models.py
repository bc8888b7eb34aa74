import contextlib
import datetime
import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import forback as fb
from forback.emissions.family import Family
from forback.io import model_text
from forback.io.model_reading import FAMILIES
from forback.io.models import dumps, read

SAVED = Path(__file__).parents[1] / "saved" / "models_1"
START, MOVES = [0.6, 0.4], [[0.9, 0.1], [0.3, 0.7]]
PROBS, MEANS = [[0.5, 0.4, 0.1], [0.0, 0.3, 0.7]], [[0.0, 1.5], [-2.0, 4.0]]
SPREADS, MATRICES = [[1.0, 0.5], [2.0, 3.0]], [[[1, 0.2], [0.2, 2]], [[3, -0.5], [-0.5, 1]]]


def with_(emissions, **more):
    return fb.HMM(START, MOVES, emissions, **more)


# What each file of version 1 holds. Neither may ever change.
VERSION_1 = {
    "bernoulli": with_(fb.Bernoulli([0.0, 0.8]), states=[False, True]),
    "binomial": with_(fb.Binomial([[0.1, 0.5], [0.7, 1.0]], [3, 20])),
    "categorical": with_(fb.Categorical(PROBS, ["é", 2, 0.5], missing=["?", -1], unknown=2)),
    "exponential": with_(fb.Exponential([0.5, 3.0]), states=[0.5, 1.5]),
    "gamma": with_(fb.Gamma([1.0, 5.0], [0.7, 2.0], [0.1, 0.0])),
    "gaussian": with_(fb.Gaussian(MEANS, SPREADS), columns=["east", "north"]),
    "gaussian_full": with_(fb.Gaussian(MEANS, covariances=MATRICES)),
    "gaussian_spherical": with_(fb.Gaussian(MEANS, [[1, 1], [2, 2]], covariance="spherical")),
    "gaussian_tied": with_(fb.Gaussian(MEANS, covariances=MATRICES[:1] * 2, covariance="tied")),
    "gaussianmixture": with_(fb.GaussianMixture([[0.2, 0.8], [1.0, 0.0]], MEANS, SPREADS)),
    "gaussianmixture_full": with_(
        fb.GaussianMixture(MOVES, [MEANS, SPREADS], covariances=[MATRICES, MATRICES[::-1]])
    ),
    "independent": with_(
        {
            "mood": fb.Categorical([[0.8, 0.2], [0.3, 0.7]], ["calm", "busy"]),
            "calls": fb.Poisson([2, 7]),
            ("sales", "calls"): fb.LinearRegression([0, 5], [[1.0], [0.4]], [1, 4]),
            ("costs", "calls"): fb.LinearRegression([1, 2], [[0.1], [0.2]], [2, 3]),
        }
    ),
    "independent_in_turn": with_(fb.Independent([fb.Gaussian(MEANS, SPREADS), fb.Poisson([1, 2])])),
    "linearregression": with_(
        fb.LinearRegression([0, 5], MEANS, [2, 2], lags=1, covariance="tied")
    ),
    "lognormal": with_(fb.LogNormal([-1.0, 2.0], [0.25, 1.0])),
    "multinomial": with_(fb.Multinomial(PROBS, 10)),
    "negativebinomial": with_(fb.NegativeBinomial([2.0, 30.0], [0.5, 8.0])),
    "poisson": with_(fb.Poisson([1e-300, 1 / 3]), states=[7, 3]),
    "studentt": with_(fb.StudentT([0.0, 1.0], [1.0, 2.5], [3.0, 30.0])),
    "vonmises": with_(fb.VonMises([math.pi, -0.5], [0.0, 4.0])),
    "no_emissions": with_(None, states=["noun", "verb"]),
    "end": fb.HMM(START, [[0.5, 0.25], [0.125, 0.75]], fb.Poisson([1, 6]), end=[0.25, 0.125]),
    "per_step": fb.HMM(START, [MOVES, [[0.0, 1.0], [0.5, 0.5]]], fb.Poisson([1, 6])),
    "sparse": fb.HMM(
        [1, 0, 0],
        sparse.csr_array([[0.75, 0.25, 0], [0, 0.5, 0.5], [0, 0, 0]]),
        fb.Poisson([1, 6, 3]),
        end=[0, 0, 1],
        states=["begin", "middle", "last"],
    ),
    "logit": fb.HMM(
        START,
        fb.LogitTransitions(
            [[0, -2], [-np.inf, 0]], [[[0, 0], [1.5, -1]], [[0, 0]] * 2], ["a", "b"]
        ),
        fb.Poisson([1, 6]),
    ),
    "fit": fb.HMM([1], [[1]], fb.Poisson([2]), columns=["calls"]),
}


def contents(x):
    """All that defines a model, in a form that tells apart 1, 1.0 and True, and every bit."""
    if isinstance(x, fb.HMM):
        return contents([x.start, x.transitions, x.emissions, x.end, x.states, x.columns])
    if isinstance(x, fb.LogitTransitions):
        return contents([x.intercepts, x.slopes, x.covariates])
    if isinstance(x, fb.Independent):
        return contents([list(part) for part in x.parts.items()])
    if isinstance(x, Family):
        return contents([type(x), *(getattr(x, n) for n in (*x.parameter_names, *x.settings))])
    if sparse.issparse(x):
        return contents(["sparse", x.indptr.tolist(), x.indices.tolist(), x.data])
    if isinstance(x, np.ndarray):
        return x.shape, x.tobytes()
    return list(map(contents, x)) if isinstance(x, list) else repr(x)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def round_trip(model, path):
    fb.save(model, path)
    json.loads(path.read_bytes(), parse_constant=pytest.fail)
    assert contents(fb.load(path)) == contents(model)


def write(path, **changes):
    """A file with some keys changed, or with `...` left out."""
    document = {"format": "forback model", "version": 1, "start": START, "transitions": MOVES}
    document |= {"emissions": {"family": "poisson", "rates": [1, 6]}, **changes}
    path.write_text(json.dumps({key: x for key, x in document.items() if x is not ...}))
    return path


def refusal(path):
    with pytest.raises(ValueError, match=r"model\.json") as caught:
        fb.load(path)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value)


@pytest.mark.parametrize("kind", VERSION_1)
def test_a_file_of_version_1_opens_and_survives_a_round_trip(kind, path):
    assert contents(fb.load(SAVED / f"{kind}.json")) == contents(VERSION_1[kind])
    round_trip(VERSION_1[kind], path)


def test_every_family_and_every_file_is_covered():
    assert FAMILIES.keys() <= VERSION_1.keys()
    assert {file.stem for file in SAVED.iterdir()} == {*VERSION_1, "by_hand", "by_hand_numbered"}


def test_a_file_written_by_hand_opens():
    model = fb.load(str(SAVED / "by_hand.json"))
    assert (model.states, model.emissions.symbols) == (("Rain", "Sun"), ("umbrella", "none"))
    assert model.start == pytest.approx([0.4, 0.6], rel=1e-12)
    assert model.log_likelihood(["umbrella", "none"]) == pytest.approx(
        math.log(0.4 * 0.9 * (0.7 * 0.1 + 0.3)), rel=1e-12
    )


def test_keys_stand_for_the_listed_names_that_they_spell():
    emissions = fb.Categorical([[0.25, 0.75, 0], [0.5, 0, 0.5]], [True, 2.5, "3"])
    expected = fb.HMM([0, 1], [[0.9, 0.1], [0, 0.5]], emissions, end=[0, 0.5], states=[1, 0])
    assert contents(fb.load(SAVED / "by_hand_numbered.json")) == contents(expected)


@pytest.mark.parametrize("states", [["kind", "moves"], ["intercepts", "slopes"]])
def test_a_state_may_have_the_name_of_a_key(states, path):
    write(path, states=states, transitions=dict(zip(states, MOVES, strict=True)))
    assert fb.load(path).transitions.tolist() == MOVES


@pytest.mark.parametrize("file", sorted(SAVED.iterdir()), ids=lambda file: file.stem)
def test_the_order_of_keys_means_nothing(file, path):
    backwards = json.loads(file.read_bytes(), object_pairs_hook=lambda pairs: dict(pairs[::-1]))
    path.write_text(json.dumps(backwards))
    assert contents(fb.load(path)) == contents(fb.load(file))


def test_a_list_beside_an_object_follows_the_order_of_states(path):
    family = {"family": "gaussian", "means": {"b": 5, "a": 0}, "variances": [1, 2]}
    emissions = fb.load(write(path, states=["a", "b"], emissions=family)).emissions
    assert contents(emissions) == contents(fb.Gaussian([0, 5], [1, 2]))


def test_a_matrix_has_a_line_for_each_row():
    assert dumps(VERSION_1["gaussian"]) == (SAVED / "gaussian.json").read_text()
    assert "\n    [0.9, 0.1],\n    [0.3, 0.7]\n" in dumps(VERSION_1["gaussian"])


def test_a_byte_order_mark_and_windows_line_ends_are_fine(path):
    model = VERSION_1["categorical"]
    path.write_text(dumps(model), "utf-8-sig", newline="\r\n")
    assert contents(fb.load(path)) == contents(model)


def test_a_large_sparse_chain_stays_small(path):
    count = 20_000
    ring = sparse.eye_array(count, k=1) + sparse.eye_array(count, k=1 - count)
    round_trip(fb.HMM(np.full(count, 1 / count), ring), path)
    assert path.stat().st_size < 50 * count


def test_a_fit_keeps_its_figures(path):
    x = with_(fb.Gaussian([0, 5], [1, 2])).sample(200, seed=0)[0]
    fit = fb.fit(x, states=2, seed=0)
    path.write_text(dumps(fit, by=["animal", "day"]), "utf-8")
    model, by, record = read(path)
    assert (contents(model), by) == (contents(fit.model), ("animal", "day"))
    figures = "log_likelihood", "aic", "bic", "n_parameters", "n_observations", "converged", "notes"
    lists = {"history": fit.history.tolist(), "summary": fit.summary().splitlines()}
    assert record == {name: getattr(fit, name) for name in figures} | lists


def test_a_fit_of_version_1_has_its_figures():
    _, by, record = read(SAVED / "fit.json")
    assert (by, record["n_observations"], record["converged"]) == (("shop",), 4, True)
    assert record["log_likelihood"] == pytest.approx(8 * math.log(2) - 8 - math.log(24), rel=1e-12)
    assert read(SAVED / "poisson.json")[1:] == ((), None)


NAMES = st.text(max_size=4) | st.integers() | st.floats(-1e300, 1e300) | st.booleans()


@st.composite
def models(draw):
    states = draw(st.lists(NAMES, min_size=1, max_size=5, unique=True))
    symbols = draw(st.lists(NAMES, min_size=2, max_size=4, unique=True))
    rng, k, d = np.random.default_rng(draw(st.integers(0, 2**32))), len(states), len(symbols)

    def real(*shape):
        return rng.normal(size=shape) * 10.0 ** rng.integers(-30, 30, shape)

    def rows(*shape):
        weights = abs(real(*shape)) ** 0.05 * (rng.random(shape) < 0.7)
        weights[..., 0] += 0.1
        return (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)  # so, rescaled

    roots = rng.normal(size=(k, 2, d, d))
    matrices = (roots @ roots.mT + np.eye(d)) * (1 + 1e-9 * rng.random(roots.shape))
    families = [
        lambda: None,
        lambda: fb.Categorical(rows(k, d), symbols, missing=["a gap"], unknown=symbols[0]),
        lambda: fb.Gaussian(real(k, d), covariances=matrices[:, 0]),
        lambda: fb.GaussianMixture(rows(k, 2), real(k, 2, d), covariances=matrices),
        lambda: fb.LinearRegression(real(k), real(k, d), abs(real(k)), lags=d - 1),
        lambda: fb.Multinomial(rows(k, d)),
        lambda: fb.Binomial(rng.random((k, 1)), [2**53]),
        lambda: {(symbols[0],): fb.VonMises(real(k), abs(real(k))), "other": fb.Poisson(rows(k))},
    ]
    stopping = rows(k, k + 1)
    chains = [
        (rows(k, k), None),
        (stopping[:, :-1], stopping[:, -1]),
        (sparse.csr_array(stopping[:, :-1]), stopping[:, -1]),
        (rows(3, k, k) * (1 - stopping[:, -1:]), stopping[:, -1]),
        (
            fb.LogitTransitions(np.where(rows(k, k), real(k, k), -np.inf), real(k, k, d), symbols),
            None,
        ),
    ]
    moves, end = chains[choice := draw(st.integers(0, len(chains) - 1))]
    start = rows(k) if choice else "stationary"
    return fb.HMM(start, moves, draw(st.sampled_from(families))(), end=end, states=states)


@settings(max_examples=150)
@given(models())
def test_a_round_trip_keeps_every_bit(tmp_path_factory, model):
    round_trip(model, tmp_path_factory.getbasetemp() / "random.json")


def test_numpy_names_and_needless_markers_are_saved_plainly(path):
    family = fb.Categorical(PROBS, np.arange(3), missing=[None, np.nan, 9], unknown=np.int64(0))
    fb.save(with_({np.str_("x"): family}), path)
    assert contents(fb.load(path).emissions["x"]) == contents(
        fb.Categorical(PROBS, missing=[9], unknown=0)
    )


class Poisson(fb.Poisson):
    """A namesake, which may behave otherwise."""


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (with_(None, states=[(0, 0), (0, 1)]), r"states has the name \(0, 0\).*rename it"),
        (with_(None, states=[None, 1]), "states has the name None"),
        (with_(None, states=[np.inf, 1]), "states has the name inf"),
        (with_(None, states=["\ud800", 1]), "states has the name"),
        (with_(fb.Categorical(MOVES, [b"A", b"C"])), "emissions.symbols has the name b'A'"),
        (with_(fb.Poisson([1, 2]), columns=[datetime.date.min]), "columns has the name"),
        (with_(Poisson([1, 2])), "emissions is your own Poisson.*emissions=None"),
        (with_({"x": Poisson([1, 2])}), r"emissions\['x'\] is your own"),
        (fb.HMM(START, np.empty((0, 2, 2))), "transitions holds no matrix"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_what_a_file_cannot_hold_is_refused_before_writing(model, message, path):
    path.write_text("old")
    with pytest.raises(ValueError, match=rf"model\.json: {message}"):
        fb.save(model, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_only_a_model_or_a_fit_is_saved(path):
    with pytest.raises(TypeError, match="only an HMM or a Fit"):
        fb.save(fb.Poisson([1, 2]), path)


def test_a_missing_file_is_an_os_error(path):
    with pytest.raises(FileNotFoundError, match=r"model\.json"):
        fb.load(path)


def poisson(rates=(1, 6), **more):
    return {"family": "poisson", "rates": rates, **more}


def listed(*moves):
    return {"states": [0, 1], "transitions": {"kind": "sparse", "moves": moves}}


def parts(*families):
    return {"emissions": {"family": "independent", "parts": families}}


LINE = {"family": "linearregression", "intercepts": [0, 1], "slopes": [1, 1], "variances": [1, 1]}
MISTAKES = [
    ({"version": 2, "novelty": 1}, "version is 2, but this forback reads up to version 1; upgrade"),
    ({"version": "1"}, 'version is "1", but must be a whole number'),
    ({"version": True}, "version is true"),
    ({"version": 1.5}, "version is 1.5"),
    ({"version": 0}, "version is 0"),
    ({"version": ...}, 'lacks "version"'),
    ({"version": ..., "format": ...}, 'must begin {"format": "forback model", "version": 1'),
    ({"format": "other"}, 'format is "other", but must be "forback model"'),
    ({"emissions": ...}, 'lacks "emissions"'),
    ({"ends": [0, 0]}, 'unknown key "ends"; did you mean "end"?'),
    ({"end": None}, 'null for "end"'),
    ({"start": ["0.6", 0.4]}, 'start[0] is "0.6", but must be a number, such as 0.5, without'),
    ({"start": [True, False]}, "start[0] is true"),
    ({"start": [1, None]}, "start[1] is null"),
    ({"start": [math.nan, 1]}, "start[0] is NaN, which JSON does not allow"),
    ({"start": [10**400, 1]}, "start must be real numbers"),
    ({"start": "uniform"}, 'must be probabilities or "stationary"'),
    ({"start": [0.6, 0.6]}, "start sums to 1.2"),
    ({"start": {"a": 1}, "states": ["b", "c"]}, 'start has the key "a", which is not among states'),
    ({"start": {"0": 1}}, 'states must list the names in order; add that list, with "0"'),
    ({"start": {"1": 1}, "states": [1, "1"]}, "spells two of states"),
    ({"transitions": [[1, 0], [1]]}, "transitions[1] is a list of 1, but transitions[0] is a list"),
    ({"transitions": {"moves": [[0, 0, 1]]}}, 'lacks "kind"; add it, as "sparse" or "logit"'),
    ({"transitions": {"knd": "sparse", "moves": []}}, 'in place of "knd"'),
    ({"transitions": {"kind": "sparse", "moves": []}}, 'need "states"'),
    ({"transitions": {"kind": "logit", "intercepts": [[-math.inf]], "slopes": 1}}, 'or "-inf"'),
    (listed([0, 0, 0.5], [0, 0, 0.5], [1, 1, 1]), "moves[1] repeats an earlier move"),
    (listed([0, 10**12, 1]), "moves[0][1] is 1000000000000, but must be one of states"),
    (listed([0, True, 1]), "moves[0][1] is true"),
    (listed([0, 1]), "[from, to, probability]"),
    (listed([0, 0, 1]), "transitions[1] sums to 0"),
    ({"states": "ab"}, 'states is "ab", but must be a list'),
    ({"states": ["a", "a"]}, "states holds 'a' twice"),
    ({"states": ["a", ["b"]]}, "states[1] is a list, but must be a name"),
    ({"states": ["a", "\ud800"]}, r'states[1] is "\ud800"'),
    ({"by": [1]}, "by[0] is 1, but must be Unicode text"),
    ({"fit": {"aic": 1}}, 'fit lacks "log_likelihood"'),
    ({"emissions": poisson(family="Poison")}, 'did you mean "poisson"?'),
    ({"emissions": poisson(family="os.system")}, 'emissions.family is "os.system"'),
    ({"emissions": poisson(rate=1)}, 'emissions has the unknown key "rate"; did you mean "rates"?'),
    ({"emissions": poisson([1, -1])}, "emissions: rates[1] is -1.0, but a rate cannot be negative"),
    ({"emissions": poisson([1, "-inf"])}, 'emissions.rates[1] is "-inf"'),
    ({"emissions": poisson([1, 2, 3])}, "emissions has parameters for 3 states"),
    ({"emissions": {"family": "binomial", "probs": START, "trials": True}}, "trials is true"),
    ({"emissions": {"family": "binomial", "probs": START, "trials": 1e30}}, "from 1 to 2**53"),
    ({"emissions": LINE | {"lags": 10**12}}, "regressors + 1000000000000 lags"),
    ({"emissions": {"family": "categorical", "probs": [{"a": 1}, [1]]}}, "emissions.symbols"),
    (parts(), "emissions.parts is [], but must be a list of one or more"),
    (parts(poisson()), 'emissions.parts[0] lacks "columns"'),
    (parts(poisson(columns="x"), poisson(columns="x")), "parts[1].columns repeats"),
]


@pytest.mark.parametrize(("changes", "message"), MISTAKES, ids=[m for _, m in MISTAKES])
def test_a_mistake_is_named(changes, message, path):
    assert message in refusal(write(path, **changes))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": 1', b'"version": 1, "version": 1', "version is given twice"),
        (b'"rates"', b'"rates": [3], "rates"', "emissions.rates is given twice"),
        (b'"start": [1.0]', b'"start": {"0": 1, "0": 1}', 'start["0"] is given twice'),
        (b"[2.0]", b"[1e999]", "rates[0] is inf"),
        (b"[2.0]", b"[" + b"9" * 5000 + b"]", "thousands of digits"),
        (b'"version": 1,', b'"version": 1, // new', "line 3, column 17 is not JSON, at '// new'"),
        (b"calls", b"caf\xe9", "line 5 is not UTF-8 text"),
        (b'"converged": true', b'"converged": 1', "fit.converged is 1, but must be true or false"),
        (b"\n}\n", b"", "the file stops short at line"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_slip_in_the_text_is_named(old, new, message, path):
    path.write_bytes((SAVED / "fit.json").read_text().encode().replace(old, new))
    assert message in refusal(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "is empty"),
        ("[1]", "not a model file"),
        ('{"version": 1, "lag": 0}', "not a model file"),
        ("[" * 17 + "]" * 17, "more than 16 deep"),
        ("[" * 10**6, "more than 16 deep"),
    ],
    ids=lambda x: x[:20],
)
def test_another_kind_of_file_is_refused(text, message, path):
    path.write_text(text)
    assert message in refusal(path)


def with_one_change(value):
    """Each copy of some JSON in which one value has another type."""
    yield from (None, True, "1", [], {}, [[1]], {"a": 1}, -1)
    if isinstance(value, dict):
        for key in value:
            yield from (value | {key: x} for x in with_one_change(value[key]))
    elif isinstance(value, list) and value:
        yield from ([x, *value[1:]] for x in with_one_change(value[0]))


@pytest.mark.parametrize("file", sorted(SAVED.iterdir()), ids=lambda file: file.stem)
def test_a_value_of_any_type_loads_or_is_refused(file, path):
    for document in with_one_change(json.loads(file.read_bytes())):
        path.write_text(json.dumps(document))
        with contextlib.suppress(ValueError):
            repr(fb.load(path))


def test_an_oversized_file_is_neither_read_nor_written(path, monkeypatch):
    model = VERSION_1["categorical"]
    monkeypatch.setattr(model_text, "MOST_BYTES", len(dumps(model).encode()))
    round_trip(model, path)
    monkeypatch.setattr(model_text, "MOST_BYTES", model_text.MOST_BYTES - 1)
    assert "holds at most" in refusal(path)
    with pytest.raises(ValueError, match="holds at most"):
        fb.save(model, path)


def test_a_small_file_cannot_demand_much(path):
    many = [f"s{k}" for k in range(5001)]
    diagonal = {name: {name: 1} for name in many}
    for changes in (
        {"states": many, "transitions": diagonal},
        {"states": many, "transitions": {"s0": {}}},
        {"states": many[:100], "transitions": [{}] * 100_000},
        {"emissions": {"family": "categorical", "symbols": many, "probs": [{}] * 5000}},
    ):
        assert "would expand the model past 128 MiB" in refusal(write(path, **changes))
    write(path, start="stationary", **listed() | {"states": many})
    assert "at most 1,000 states" in refusal(path)
    write(path, **parts(poisson(columns=many)))
    assert "at most 5,000 columns" in refusal(path)


def test_loading_imports_no_heavy_library():
    script = "import sys, forback; forback.load(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", script, SAVED / "independent.json"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"forback.learning", "pandas", "polars", "scipy.sparse"} & set(modules)
