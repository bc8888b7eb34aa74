"""One Baum-Welch step in each library, from the parameters that drew the data.

A contender takes a workload, checks its own answer against forback's, and returns a timer: a call
that gives the nanoseconds a row.
"""

import functools

import jax
import numpy as np
from dynamax import hidden_markov_model as dynamax_models
from hmmlearn import hmm
from numpy.testing import assert_allclose
from scipy.sparse import issparse

import forback as fb
from benchmarks.timing import quickest

jax.config.update("jax_enable_x64", True)

_FEW, _MANY = 1, 9


def _fit(work, steps):
    return fb.fit(work.x, init=work.model, lengths=work.lengths, max_iter=steps, tol=0)


def forback(work):
    """The difference between two fits leaves out the reading of the data and the diagnosis."""
    _fit(work, _FEW)  # it compiles

    def timer():
        few, many = (quickest(functools.partial(_fit, work, n), 0.1) for n in (_FEW, _MANY))
        return (many - few) * 1e9 / (_MANY - _FEW) / len(work.x)

    return timer


def hmmlearn(work):
    """Its two halves are called directly, as a mixture's `fit` always runs k-means first."""
    x, family = work.x.reshape(len(work.x), -1), work.model.emissions
    peer, initial = hmmlearn_model(work.model)
    peer._check()

    def step():
        for name, values in initial.items():
            setattr(peer, name, values)
        peer._do_mstep(peer._do_estep(x, work.lengths)[0])

    step()
    expected = _in_hmmlearns_terms(_fit(work, 1).model)
    if isinstance(peer, hmm.GMMHMM):  # it measures spreads about the old means
        expected["covars_"] = expected["covars_"] + (expected["means_"] - family.means) ** 2
    for name, values in expected.items():
        found = vars(peer).get(f"_{name}", getattr(peer, name))  # it expands diagonal covariances
        assert_allclose(found, values, atol=1e-7, err_msg=f"hmmlearn disagrees on {name}")
    return lambda: quickest(step) * 1e9 / len(x)


def hmmlearn_model(model, **options):
    """The estimator and the attributes that were set on it, or None if it lacks the family."""
    family = model.emissions
    options |= {"n_components": family.n_states, "implementation": "scaling", "init_params": ""}
    if isinstance(family, fb.Categorical):
        peer = hmm.CategoricalHMM(n_features=len(family.symbols), **options)
    elif isinstance(family, fb.GaussianMixture):
        peer = hmm.GMMHMM(n_mix=family.weights.shape[1], **options)
    elif isinstance(family, fb.Gaussian):
        peer = hmm.GaussianHMM(covariance_type=family.covariance, covars_prior=0, **options)
    elif isinstance(family, fb.Poisson):
        peer = hmm.PoissonHMM(**options)
    elif isinstance(family, fb.Multinomial):
        peer = hmm.MultinomialHMM(n_trials=family.trials, **options)
    else:
        return None
    for name, values in (initial := _in_hmmlearns_terms(model)).items():
        setattr(peer, name, values)
    return peer, initial


def _in_hmmlearns_terms(model):
    names = {
        "rates": "lambdas_",
        "probs": "emissionprob_",
        "variances": "covars_",
        "covariances": "covars_",
    }
    moves = model.transitions.toarray() if issparse(model.transitions) else model.transitions
    terms = {"startprob": model.start, "transmat": moves} | model.emissions.parameters
    for name in terms.keys() & {"means", "variances", "rates"}:
        terms[name] = terms[name][:, None] if terms[name].ndim == 1 else terms[name]
    return {names.get(name, f"{name}_"): values for name, values in terms.items()}


def dynamax(work):
    """Jitted, with the data on the device. It takes no lengths, so a batch is padded."""
    peer, emissions = _dynamax_model(work.model.emissions)
    parameters, properties = peer.initialize(
        initial_probs=work.model.start, transition_matrix=work.model.transitions, **emissions
    )
    memory = peer.initialize_m_step_state(parameters, properties)
    parts = np.split(work.x.reshape(len(work.x), -1), work.lengths.cumsum()[:-1])
    batch = np.array([part[np.arange(work.lengths.max()) % len(part)] for part in parts])

    @jax.jit
    def step(parameters, batch):
        statistics, totals = jax.vmap(functools.partial(peer.e_step, parameters))(batch)
        return peer.m_step(parameters, properties, statistics, memory)[0], totals.sum()

    arguments = jax.device_put((parameters, batch))
    expected = work.model.log_likelihood(batch)
    assert_allclose(step(*arguments)[1], expected, rtol=1e-7, err_msg="dynamax disagrees")
    return lambda: quickest(lambda: jax.block_until_ready(step(*arguments))) * 1e9 / len(work.x)


def _dynamax_model(family):
    states, columns = family.n_states, family.columns
    if isinstance(family, fb.Categorical):
        peer = dynamax_models.CategoricalHMM(states, 1, len(family.symbols))
        return peer, {"emission_probs": family.probs[:, None]}
    given = {"emission_means": family.means}
    if family.covariance == "full":
        given["emission_covariances"] = family.covariances
        return dynamax_models.GaussianHMM(states, columns), given
    given["emission_scale_diags"] = np.sqrt(family.variances)
    if isinstance(family, fb.Gaussian):
        return dynamax_models.DiagonalGaussianHMM(states, columns), given
    peer = dynamax_models.DiagonalGaussianMixtureHMM(states, family.weights.shape[1], columns)
    return peer, given | {"emission_weights": family.weights}
