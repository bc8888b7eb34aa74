"""hmmlearn's private methods, which its users override and which nothing here would call."""

from collections.abc import Iterable

HOOKS = frozenset(
    {
        "_accumulate_sufficient_statistics",
        "_accumulate_sufficient_statistics_log",
        "_accumulate_sufficient_statistics_scaling",
        "_check",
        "_check_and_set_n_features",
        "_check_sum_1",
        "_compute_likelihood",
        "_compute_log_likelihood",
        "_compute_log_weighted_gaussian_densities",
        "_compute_lower_bound",
        "_compute_posteriors_log",
        "_compute_posteriors_scaling",
        "_decode_map",
        "_decode_viterbi",
        "_do_estep",
        "_do_mstep",
        "_estep_begin",
        "_fit_log",
        "_fit_scaling",
        "_fix_priors_shape",
        "_generate_sample_from_state",
        "_get_n_fit_scalars_per_param",
        "_init",
        "_init_covar_priors",
        "_initialize_sufficient_statistics",
        "_needs_init",
        "_needs_sufficient_statistics_for_covars",
        "_needs_sufficient_statistics_for_mean",
        "_score",
        "_score_log",
        "_score_scaling",
    }
)

ADVICE = (
    "For emissions of your own, subclass forback.Emissions, write log_likelihoods(x), and pass it "
    "to forback.HMM or forback.fit. For a model's own, call to_hmm().emissions.log_likelihoods(X)"
)


def refuse_hooks(owner: type, names: Iterable[str] = ()) -> None:
    """Raise if a class or one of its bases defines a hook, or if one is among `names`."""
    if found := HOOKS & set(names).union(*map(vars, owner.__mro__)):
        raise TypeError(
            f"{owner.__name__} overrides {', '.join(sorted(found))}, which is private to hmmlearn "
            f"and which forback would never call. {ADVICE}"
        )
