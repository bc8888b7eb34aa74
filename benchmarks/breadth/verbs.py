"""Each verb as a call on a model. Where peers have the verb too, it returns a plain answer."""

import numpy as np

import forback as fb

PATHS, LAG, STEPS = 4, 12, 3
_CHUNK = 100_000


def _stream(lag):
    def run(model, x, lengths=None, covariates=None):
        stream, rows = model.stream(lag), []
        for first in range(0, len(x), _CHUNK):
            z = None if covariates is None else covariates[first : first + _CHUNK]
            rows.append(stream.update(x[first : first + _CHUNK], covariates=z))
        return [*rows, stream.flush()] if lag else rows

    return run


def _forecast(model, x, **given):
    future = np.zeros((10, 2)) if "covariates" in given else None
    return model.forecast(x, 10, **given, future=future).probs


def _train(model, x, **given):
    return fb.fit(x, init=model, max_iter=STEPS, tol=0, **given).model


VERBS = {
    "log_likelihood": lambda model, x, **given: model.log_likelihood(x, **given),
    "filter": lambda model, x, **given: model.filter(x, **given).probs,
    "smooth": lambda model, x, **given: model.smooth(x, **given).probs,
    "viterbi": lambda model, x, **given: model.viterbi(x, **given).states,
    "messages": lambda model, x, **given: model.messages(x, **given).log_forward,
    "expected_transitions": lambda model, x, **given: model.expected_transitions(x, **given),
    "sample_paths": lambda model, x, **given: model.sample_paths(x, PATHS, 0, **given),
    "sample": lambda model, x, lengths=None, **given: model.sample(
        seed=0, lengths=[len(x)] if lengths is None else lengths, **given
    ),
    "forecast": _forecast,
    "smooth_blocks": lambda model, x, **given: sum(
        p[-1] for _, p in model.smooth_blocks(x, **given)
    ),
    "stream": _stream(0),
    "lagged stream": _stream(LAG),
    "pseudo_residuals": lambda model, x, **given: model.pseudo_residuals(x, **given),
    "fit": _train,
}
COMMON = "log_likelihood", "smooth", "viterbi", "fit"
OF_FAMILIES = *COMMON, "sample", "pseudo_residuals"
"""The others do nothing with a family that these do not."""


def applies(verb, case):
    """Whether the library offers the verb for such a model and shape."""
    model, several = case.model, len(case.lengths) > 1
    per_step = getattr(model.transitions, "ndim", 2) == 3
    if verb in ("stream", "lagged stream"):
        return not several
    if verb == "forecast":
        return not per_step and not (several and case.covariates is not None)
    if verb in ("fit", "pseudo_residuals") and model.emissions is None:
        return False
    return not (verb == "fit" and per_step)
