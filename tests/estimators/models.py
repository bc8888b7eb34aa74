"""Random estimators with every parameter assigned, from either library."""

import numpy as np

FORMS = "spherical", "diag", "full", "tied"
KINDS = [
    *((name, form) for name in ("GaussianHMM", "GMMHMM") for form in FORMS),
    *((name, None) for name in ("CategoricalHMM", "MultinomialHMM", "PoissonHMM")),
]
MIX, TRIALS = 2, 7


def spreads(form, laws, columns, rng):
    """In the shape that `covars_` is documented to take."""
    if form in ("spherical", "diag"):
        return rng.uniform(0.5, 2, laws if form == "spherical" else (*laws, columns))
    roots = rng.normal(size=(*(laws[:-1] if form == "tied" else laws), columns, columns))
    return roots @ roots.mT / columns + 0.5 * np.eye(columns)


def draw_parameters(kind, states, columns, rng):
    name, form = kind

    def rows(*shape):
        return rng.dirichlet(np.full(shape[-1], 5.0), shape[:-1])

    drawn = {"startprob_": rows(states), "transmat_": rows(states, states)}
    if name == "PoissonHMM":
        return drawn | {"lambdas_": rng.uniform(1, 9, (states, columns))}
    if form is None:
        return drawn | {"emissionprob_": rows(states, columns + 1)}
    laws = (states, MIX) if name == "GMMHMM" else (states,)
    drawn["means_"] = rng.normal(size=(*laws, columns))
    drawn["covars_"] = spreads(form, laws, columns, rng)
    return drawn | ({"weights_": rows(*laws)} if name == "GMMHMM" else {})


def build(module, kind, parameters, **settings):
    name, form = kind
    settings |= {"covariance_type": form} if form else {}
    settings |= {"GMMHMM": {"n_mix": MIX}, "MultinomialHMM": {"n_trials": TRIALS}}.get(name, {})
    model = getattr(module, name)(len(parameters["startprob_"]), **settings)
    for attribute, values in parameters.items():
        setattr(model, attribute, values.copy())
    return model


def two_levels(steps=400, seed=0):
    """(steps, 1) rows from sticky states with means 0 and 4, and the states."""
    rng = np.random.default_rng(seed)
    states = (rng.random(steps) < 0.05).cumsum() % 2
    return (4.0 * states + rng.normal(size=steps))[:, None], states
