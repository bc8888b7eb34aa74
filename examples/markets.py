"""Calm and turbulent markets, without look-ahead: python examples/markets.py [PRICES.csv [COLUMN]]

The table has a row for each trading day, with its `date` and a price in `close` or in COLUMN.
Without one, it simulates eight years.
"""

import sys

import numpy as np
import polars as pl

import forback as fb

WARM_UP, REFIT_EVERY, WINDOW = 750, 250, 2500  # trading days


def turbulence(returns):
    """P(turbulent) at each day's close, from that day and earlier ones. NaN during the warm-up."""
    probs = np.full(len(returns), np.nan)
    for today in range(WARM_UP, len(returns), REFIT_EVERY):
        first, stop = max(today - WINDOW, 0), today + REFIT_EVERY
        model = fb.fit(returns[first:today], states=2, start="stationary").model
        turbulent = model.emissions.variances.argmax()
        probs[today:stop] = model.filter(returns[first:stop]).probs[today - first :, turbulent]
    return probs


def read(path, column="close"):
    days = fb.read_table(path, dates="date", numbers=column).drop_nulls().sort("date")
    if len(days) < WARM_UP + 2 or days[column].min() <= 0:
        raise ValueError(f"{path} needs at least {WARM_UP + 2} prices, all above zero")
    return days.select("date", change=100 * pl.col(column).log().diff())[1:]


def simulate():
    market = fb.HMM("stationary", [[0.99, 0.01], [0.03, 0.97]], fb.Gaussian([0.05, -0.1], [0.5, 4]))
    returns, states = market.sample(2000, seed=0)
    return pl.DataFrame({"date": range(2000), "change": returns, "truth": states})


if __name__ == "__main__":
    try:
        days = read(*sys.argv[1:3]) if len(sys.argv) > 1 else simulate()
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    days = days.with_columns(turbulent=turbulence(days["change"].to_numpy()))[WARM_UP:]
    print(days.tail(5))
    outlook = days.with_columns(alarm=pl.col("turbulent").shift() > 0.5).drop_nulls()
    for (alarm,), part in outlook.sort("alarm").group_by("alarm", maintain_order=True):
        regime, spread = "turbulent" if alarm else "calm", part["change"].std(ddof=0)
        print(f"After a {regime} close: {len(part):,} days, with a deviation of {spread:.2f}%")
