import matplotlib as mpl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import dates, font_manager
from numpy.testing import assert_allclose

import forback as fb
from forback.plot.colours import colours
from forback.plot.pixels import PIXELS, Pixels
from tests.plot.drawn import AWKWARD, LEVELS, X, fills, lane, model_with, rendered, texts

STEPS = np.arange(len(X))


def test_the_data_is_shaded_over_its_smoothed_probabilities():
    top, bottom = fb.plot.states(LEVELS, X).axes
    beliefs = LEVELS.smooth(X)
    assert_allclose(top.lines[0].get_xydata(), np.c_[STEPS, X])
    assert_allclose(top.collections[0].get_array()[0, :, :3], colours(2)[beliefs.states, :3])
    assert_allclose(lane(bottom, 1, STEPS), beliefs.probs[:, 1], atol=1e-12)


def test_shading_leaves_the_range_of_the_data_alone():
    far = model_with(fb.Gaussian([1000, 1004], [1, 2]))
    assert fb.plot.states(far, X + 1000).axes[0].get_ylim()[0] > 990


def test_a_long_series_is_reduced_but_keeps_its_extremes():
    x, _ = LEVELS.sample(100 * PIXELS, seed=2)
    x[54_321] = 40
    top, bottom = fb.plot.states(LEVELS, x).axes
    (envelope,) = fills(top)
    assert len(envelope) < 3 * PIXELS
    assert (envelope[:, 1].min(), envelope[:, 1].max()) == (x.min(), 40)
    means = LEVELS.smooth(x).probs[:, 0].reshape(PIXELS, -1).mean(axis=1)
    assert_allclose(lane(bottom, 0, 100 * np.arange(PIXELS)), means, atol=1e-12)


def test_pixel_means_do_not_depend_on_the_blocks():
    rows, pixels = np.random.default_rng(0).random((9000, 2)), Pixels(700, 8000, np.r_[0, 4001])
    blocks = ((first, rows[first : first + 333]) for first in range(0, 9000, 333))
    assert_allclose(pixels.means(blocks, 2), [part.mean(axis=0) for part in pixels.split(rows)])


def test_interleaved_sequences_are_gathered_named_and_parted():
    frame = pl.DataFrame({"id": ["a", "b"] * 100, "day": STEPS // 2, "level": X})
    figure = fb.plot.states(LEVELS, frame, by="id", time="day")
    assert_allclose(figure.axes[0].lines[0].get_ydata(), np.r_[X[::2], np.nan, X[1::2]])
    assert {"a", "b", "day", "level"} <= set(texts(figure))
    assert figure.axes[1].collections[-1].get_segments()[0][0, 0] == 99.5
    for tick in figure.axes[1].get_xticklabels():
        assert float(tick.get_text()) == tick.get_position()[0] % 100


DAYS = pd.date_range("2020-01-01", periods=len(X), name="day")


@pytest.mark.parametrize(
    "time",
    [
        DAYS,
        DAYS.to_numpy(),
        DAYS.tz_localize("Asia/Tokyo"),
        DAYS.to_period("D"),
        list(DAYS.date),
        pl.Series(list(DAYS.strftime("%Y-%m-%d"))),
    ],
)
def test_dates_are_drawn_to_scale(time):
    drawn = fb.plot.states(LEVELS, X, time=time).axes[0].lines[0].get_xdata()
    assert_allclose(drawn, dates.date2num(DAYS))


def test_a_pandas_index_is_the_default_time():
    assert fb.plot.states(LEVELS, pd.Series(X, DAYS)).axes[-1].get_xlabel() == "day"


def test_text_labels_its_own_row():
    quarters = [f"{1954 + t // 4}Q{t % 4 + 1}" for t in STEPS]
    ticks = fb.plot.states(LEVELS, X, time=quarters).axes[-1].get_xticklabels()
    assert 3 < len(ticks) < 12
    assert all(tick.get_text() == quarters[tick.get_position()[0]] for tick in ticks)


@pytest.mark.parametrize(
    "time", [np.r_[np.nan, STEPS[1:]], STEPS[::-1], DAYS - DAYS[0], [None, *DAYS.date[1:]]]
)
def test_times_that_cannot_be_drawn_to_scale_label_the_rows(time):
    top, _ = rendered(fb.plot.states(LEVELS, X, time=time)).axes
    assert_allclose(top.lines[0].get_xdata(), STEPS)


def test_dna_shows_its_rolling_composition():
    dna = model_with(fb.Categorical([[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]], "ACGT"))
    top = fb.plot.states(dna, np.frombuffer(b"AT" * 3000 + b"CG" * 3000, "S1")).axes[0]
    assert [tick.get_text() for tick in top.get_yticklabels()] == list("ACGT")
    a, c = (line.get_ydata() for line in top.lines[:2])
    assert a[0] > a[-1]
    assert c[0] < c[-1]


def test_states_that_alternate_get_markers_of_their_own():
    model = fb.HMM([1, 0], [[0, 1], [1, 0]], LEVELS.emissions)
    first, second = fb.plot.states(model, X).axes[0].lines
    assert first.get_marker() != second.get_marker()
    assert_allclose(second.get_ydata(), X[1::2])


def test_panels_are_capped_and_can_be_chosen():
    wide = model_with(fb.Gaussian(np.eye(2, 9), np.ones((2, 9))), columns=list("abcdefghi"))
    x, _ = wide.sample(20, seed=0)
    assert "4 of 9 columns" in texts(fb.plot.states(wide, x))
    top, _ = fb.plot.states(wide, x, columns="h").axes
    assert_allclose(top.lines[0].get_ydata(), x[:, 7])


def test_names_stay_text_and_settings_stay_unchanged():
    before, model = mpl.rcParams.copy(), model_with(LEVELS.emissions, states=AWKWARD)
    for figure in fb.plot.states(model, X), fb.plot.densities(model, X), fb.plot.transitions(model):
        assert {r"\$a^\$ <b>&", "_晴れ"} <= set(texts(rendered(figure)))
    assert dict.items(mpl.rcParams) == dict.items(before)


def test_a_letter_comes_from_a_font_that_has_it():
    letter = "\N{SCRIPT SMALL G}"
    figure = fb.plot.states(model_with(LEVELS.emissions, states=[letter, "b"]), X)
    family = figure.axes[-1].get_yticklabels()[0].get_fontfamily()[-1]
    font = font_manager.findfont(font_manager.FontProperties(family=[family]))
    assert ord(letter) in font_manager.get_font(font).get_charmap()


def test_a_figure_shows_in_a_notebook_and_through_pyplot(monkeypatch):
    from matplotlib import pyplot

    figure, shown = fb.plot.transitions(LEVELS), []
    assert figure._repr_png_()[0].startswith(b"\x89PNG")
    pyplot.switch_backend("agg")
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(pyplot.gcf()))
    figure.show()
    pyplot.close(figure)
    assert shown == [figure]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": [1, 2, 3]}, "each of 200 rows"),
        ({"time": "year"}, "names a column"),
        ({"names": ["a", "b"]}, "names has 2 labels"),
        ({"columns": "rain"}, "columns has 'rain'"),
    ],
)
def test_bad_arguments_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        fb.plot.states(LEVELS, X, **options)
