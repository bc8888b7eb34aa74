import pickle
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

import forback as fb
from forback.plot import canvas
from tests.plot.drawn import AWKWARD, DRIVEN, LEVELS, MOVES, X, model_with


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.images, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.images += [dict(attributes)] * (tag == "img")

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture(autouse=True)
def _small_pictures(monkeypatch):
    monkeypatch.setattr(canvas, "_SHARP", 30)


@pytest.fixture(scope="module")
def fit():
    return fb.fit(X, init=model_with(LEVELS.emissions, states=AWKWARD))


def test_a_report_stands_alone_and_keeps_names_as_text(fit):
    html = fb.plot.report(fit, X, title="<script>1</script>")
    page = Page(html)
    assert not page.tags & {"script", "link", "a", "b", "iframe"}
    assert not any(outside in html for outside in ("://", "url(", "@import"))
    assert len(page.images) == html.count("<figcaption>") == 6
    assert all(image["alt"] and image["src"].startswith("data:image/png") for image in page.images)
    share, stay = fit.model.smooth(X).probs[:, 1].mean(), fit.dwell_times()[1]
    facts = f"{fit.log_likelihood:.4f}", f"{fit.bic:.2f}", f"{share:.1%}", f"{stay:.1f}"
    assert {"<script>1</script>", *AWKWARD, *facts} <= set(page.texts)
    assert "other data" not in html


def test_a_record_of_other_data_says_so():
    record = {"log_likelihood": -1.5, "history": [-3, -1.5], "notes": ["<b>"], "summary": ["<i>"]}
    html = fb.plot.report(LEVELS, X, record=record)
    assert "fitted to other data" in html
    assert {"-1.5000", f"{LEVELS.log_likelihood(X):.4f}", "<b>", "<i>"} <= set(Page(html).texts)
    assert "Left out" not in html


MIXED = model_with({"mood": fb.Categorical(MOVES, ["calm", "busy"]), "level": LEVELS.emissions})
CASES = {
    "no emissions": (fb.HMM([1, 0], MOVES), np.zeros((5, 2)), {}, 3),
    "covariates": (DRIVEN, X, {"covariates": np.cos(X), "lengths": [150, 50]}, 4),
    "per step": (fb.HMM([1, 0], [MOVES] * 4, LEVELS.emissions), X[:5], {}, 4),
    "one step": (DRIVEN, X[:1], {"covariates": [0.0]}, 4),
    "all missing": (LEVELS, np.full(300, np.nan), {}, 3),
    "a missing column": (MIXED, np.array([[None, 1.0]] * 300, object), {}, 5),
    "must end": (fb.HMM([1, 0], [[0, 1], [0, 0]], LEVELS.emissions, end=[0, 1]), X[:2], {}, 4),
}


@pytest.mark.parametrize("name", CASES)
def test_a_figure_that_does_not_apply_is_left_out_with_a_reason(name):
    model, x, options, count = CASES[name]
    html = fb.plot.report(model, x, **options)
    assert (len(Page(html).images), html.count("Left out: ")) == (count, 6 - count)


def test_a_notebook_shows_the_same_words_as_a_prompt(fit):
    summary = pickle.loads(pickle.dumps(fit.summary()))
    for shown in fit.model, DRIVEN, fit, summary, fb.select(X, [1, 2]):
        page = Page(shown._repr_html_())
        assert "table" in page.tags
        assert "b" not in page.tags
        assert " ".join(page.texts).split() == repr(shown).split()
    assert repr(summary) == str(summary) == summary


def test_notebook_display_does_not_load_matplotlib():
    script = (
        "import sys, forback as fb; fb.Fit; fb.HMM([1], [[1]])._repr_html_();"
        "sys.exit('matplotlib' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
