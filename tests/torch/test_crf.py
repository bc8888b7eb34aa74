"""The CRF against enumeration, finite differences and pytorch-crf."""

import copy
import itertools
import math
import pickle
import re

import numpy as np
import pytest
import torch
import torchcrf
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import forback as fb
from forback.torch import CRF, chunks, log_partition
from tests.battery import CROSSINGS, seams_every

TIGHT = {"rtol": 1e-9, "atol": 1e-9}
BIO = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def layer(tags=3, batch_first=True, **options):
    crf = CRF(tags, batch_first, **options).double()
    for scores in crf.parameters():
        torch.nn.init.normal_(scores)
    return crf


def batch(count=5, steps=6, tags=3):
    lengths = torch.randint(1, steps + 1, (count, 1))
    emissions = torch.randn(count, steps, tags, dtype=torch.float64, requires_grad=True)
    return emissions, torch.randint(tags, (count, steps)), torch.arange(steps) < lengths


def with_gradients(values, *inputs):
    weights = torch.linspace(-1, 2, values.numel()).to(values).view_as(values)
    return values, *torch.autograd.grad(values, inputs, weights, materialize_grads=True)


def path_scores(crf, emissions):
    """Every path through one sequence, and its score."""
    steps = range(len(emissions))
    paths = torch.tensor([*itertools.product(range(crf.num_tags), repeat=len(steps))])
    edges = crf.start_transitions[paths[:, 0]] + crf.end_transitions[paths[:, -1]]
    moves = crf.transitions[paths[:, :-1], paths[:, 1:]].sum(dim=1)
    return paths, edges + moves + emissions[steps, paths].sum(dim=1)


def enumerated(crf, emissions, allowed, mask):
    totals = []
    for own, tags, kept in zip(emissions, allowed, mask, strict=True):
        paths, scores = path_scores(crf, own[kept])
        fits = tags[kept][range(paths.shape[1]), paths].all(dim=1)
        totals.append(scores[fits].logsumexp(0) - scores.logsumexp(0))
    return torch.stack(totals)


@pytest.mark.filterwarnings("ignore:where received a uint8")
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean", "token_mean"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 7, 2), (19, 80, 9), (9, 12, 41)])
def test_it_matches_pytorch_crf(batch_first, reduction, shape):
    ours, peer = layer(shape[2], batch_first), torchcrf.CRF(shape[2], batch_first).double()
    peer.load_state_dict(ours.state_dict())
    leaf, *_ = given = batch(*shape)
    emissions, tags, mask = (x if batch_first else x.transpose(0, 1) for x in given)
    for kept in mask, None:
        found, expected = (
            with_gradients(crf(emissions, tags, kept, reduction), leaf, *crf.parameters())
            for crf in (ours, peer)
        )
        assert_close(found, expected, **TIGHT)
        assert ours.decode(emissions, kept) == peer.decode(emissions, kept)


def test_it_starts_from_the_same_draws_and_prints_alike():
    ours = CRF(4)
    torch.manual_seed(0)
    assert_close(ours.state_dict(), (peer := torchcrf.CRF(4)).state_dict())
    assert repr(ours) == repr(peer)


@given(st.integers(0, 2**32), st.sampled_from([1, 30, 2000]), st.sampled_from([0, -1e4, -1e9]))
def test_any_mask_scores_and_labels_agree_with_enumeration(seed, scale, penalty):
    torch.manual_seed(seed)
    crf, (emissions, tags, _) = layer(), batch(steps=4)
    with torch.no_grad():
        emissions *= scale
        for scores in crf.parameters():
            scores.mul_(scale).add_(penalty * (torch.rand(scores.shape) < 0.4))
    mask = torch.rand(5, 4) < 0.6
    mask[range(5), torch.randint(4, (5,))] = True
    single, unknown = torch.nn.functional.one_hot(tags, 3).bool(), torch.rand(5, 4) < 0.3
    several = single | (torch.rand(5, 4, 3) < 0.3)
    rounding = {"rtol": 1e-9, "atol": 1e-9 - 1e-14 * penalty}  # the scores' own
    for labels, allowed in [
        (tags.masked_fill(~mask, 99), single),
        (tags.masked_fill(unknown, -100), single | unknown[..., None]),
        (several, several),
    ]:
        values = crf(emissions, labels, mask, "none"), enumerated(crf, emissions, allowed, mask)
        found, expected = (with_gradients(x, emissions, *crf.parameters()) for x in values)
        assert_close(found, expected, **rounding)
        with torch.no_grad():
            assert_close(crf(emissions, labels, mask, "none"), expected[0], **rounding)
    probs = crf.marginals(emissions, mask)
    assert not probs[~mask].any()
    for i, best in enumerate(crf.decode(emissions, mask)):
        paths, scores = path_scores(crf, emissions[i, mask[i]].detach())
        assert_close(scores[paths.tolist().index(best)], scores.max(), **rounding)
        shares = torch.einsum("p,ptk->tk", scores.softmax(0), torch.eye(3).double()[paths])
        assert_close(probs[i, mask[i]], shares, **rounding)


def test_gradcheck():
    emissions, _, mask = batch(3, 4)
    scores = [x.detach().requires_grad_() for x in reversed([*layer().parameters()])]
    assert torch.autograd.gradcheck(
        lambda *given: log_partition(*given, mask, batch_first=True), (emissions, *scores)
    )


@pytest.mark.parametrize("crossing", CROSSINGS)
def test_gradients_add_up_over_the_pieces_of_long_sequences(crossing):
    crf, (emissions, tags, mask) = layer(), batch(3, 40)
    expected = with_gradients(crf(emissions, tags, mask, "none"), emissions, *crf.parameters())
    with seams_every(4, crossing):
        found = with_gradients(crf(emissions, tags, mask, "none"), emissions, *crf.parameters())
    assert_close(found, expected, **TIGHT)


def test_log_probabilities_give_a_models_likelihood():
    model = fb.HMM([0.2, 0.8], [[1, 0], [0.3, 0.7]])
    logs = torch.randn(30, 2, dtype=torch.float64, requires_grad=True)
    total = log_partition(logs, *(torch.tensor(x).log() for x in (model.transitions, model.start)))
    total.backward()
    beliefs = model.smooth(logs.detach().cpu().numpy())
    np.testing.assert_allclose(total.item(), beliefs.log_likelihood, rtol=1e-12)
    np.testing.assert_allclose(logs.grad.cpu(), beliefs.probs, atol=1e-12)


def test_an_impossible_sequence_spoils_no_other():
    emissions, moves = batch(2, 3)[0], torch.zeros(3, 3, requires_grad=True)
    barred = emissions.masked_fill(torch.tensor([True, False])[:, None, None], -math.inf)
    values, *gradients = with_gradients(log_partition(barred, moves, batch_first=True), moves)
    assert values.isfinite().tolist() == [False, True]
    assert gradients[0].isfinite().all()
    with pytest.raises(fb.ImpossibleSequenceError):
        layer().decode(barred)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_overflow_reaches_the_loss_and_gradients_unless_it_is_masked(bad):
    crf, (emissions, tags, _) = layer(), batch(3, 4)
    with torch.no_grad():
        emissions[0, 1] = emissions[1, 3] = bad
    mask = torch.arange(4) < torch.tensor([[4], [3], [4]])
    values, gradient = with_gradients(crf(emissions, tags, mask, "none"), emissions)
    assert values.isnan().tolist() == gradient.isnan().any(dim=(1, 2)).tolist() == [1, 0, 0]
    with pytest.raises(ValueError, match="sequence 0 has a score of NaN"):
        crf.decode(emissions, mask)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("whole_layer", [False, True])
def test_narrow_floats_are_only_rounded_at_the_end(dtype, whole_layer):
    crf, (emissions, tags, mask) = layer().to(dtype if whole_layer else torch.float32), batch()
    emissions = emissions.detach().to(dtype).requires_grad_()
    found = with_gradients(crf(emissions, tags, mask.byte()), emissions, crf.transitions)
    exact, wide = copy.deepcopy(crf).double(), emissions.detach().double().requires_grad_()
    expected = with_gradients(exact(wide, tags, mask), wide, exact.transitions)
    kinds = crf.transitions.dtype, dtype, crf.transitions.dtype
    assert_close(found, tuple(x.to(kind) for x, kind in zip(expected, kinds, strict=True)))
    assert crf.marginals(emissions).dtype == dtype


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_it_compiles_into_one_graph():
    crf = CRF.for_tags(BIO, batch_first=True).double()
    compiled = torch.compile(crf, backend="aot_eager", fullgraph=True)
    for count in 3, 4, 7:
        emissions, _, mask = batch(count, count + 1, 5)
        tags = torch.zeros(mask.shape, dtype=torch.int64)
        found, expected = (
            with_gradients(f(emissions, tags, mask, "none"), emissions, *crf.parameters())
            for f in (compiled, crf)
        )
        assert_close(found, expected, **TIGHT)
    assert torch.compile(crf.decode, backend="eager")(emissions, mask) == crf.decode(
        emissions, mask
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("with_grad", [False, True])
def test_a_trace_follows_its_input_or_is_refused(with_grad):
    crf, example, given = layer(), batch(), batch(3, 4)
    with torch.set_grad_enabled(with_grad):
        traced = torch.jit.trace(crf, example)
    found, expected = (with_gradients(f(*given), given[0], crf.transitions) for f in (traced, crf))
    assert_close(found, expected, **TIGHT)
    with pytest.raises(RuntimeError, match="as a constant"):
        torch.jit.trace(lambda emissions: crf.marginals(emissions), example[0])


def test_a_second_derivative_is_refused_and_not_taken_for_zero():
    emissions, tags, mask = batch()
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(layer()(emissions, tags, mask), emissions, create_graph=True)


def test_private_hooks_are_refused():
    for name in {name for name in vars(torchcrf.CRF) if re.match("_[a-z]", name)}:
        with pytest.raises(TypeError, match=f"overrides {name}.*never call"):
            type("Own", (CRF,), {name: len})
    assert type("Own", (CRF,), {"_helper": len})(3).num_tags == 3


def test_what_is_no_tensor_is_named():
    emissions, tags, mask = batch()
    with pytest.raises(TypeError, match="mask must be a tensor; got ndarray"):
        layer()(emissions, tags, mask.numpy())
    with pytest.raises(TypeError, match="transitions must be a tensor; got list"):
        log_partition(emissions, [[0.0] * 3] * 3)


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (BIO, r"(O |B-PER (I-PER )*|B-LOC (I-LOC )*)+"),
        (["O", "B-X", "I-X", "E-X", "S-X", "S-Y"], r"(O |S-[XY] |B-X (I-X )*E-X )+"),
        (["B", "M", "E", "S"], r"(S |B (M )*E )+"),
    ],
)
def test_a_scheme_allows_exactly_its_well_formed_paths(names, pattern):
    paths = itertools.product(names, repeat=4)
    count = sum(bool(re.fullmatch(pattern, " ".join(path) + " ")) for path in paths)
    crf = pickle.loads(pickle.dumps(CRF.for_tags(names)))
    crf.load_state_dict({n: 0 * x for n, x in torchcrf.CRF(len(names)).state_dict().items()})
    assert round(crf.log_partition(torch.zeros(4, 1, len(names))).exp().item()) == count
    for path in crf.decode(50 * torch.randn(9, 30, len(names))):
        assert re.fullmatch(pattern, "".join(f"{names[tag]} " for tag in path))


E, T = torch.zeros(4, 2, 5), torch.zeros(4, 2, dtype=torch.int64)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((E[0], T), "emissions has shape"),
        ((E[..., :4], T), r"\(steps, batch, 5\)"),
        ((E[:0], T[:0]), "not empty"),
        ((E.long(), T), "must hold floats"),
        ((E, T.T), "tags has shape"),
        ((E, T.float()), "must hold integers"),
        ((E, T + 5), "only 5 tags"),
        ((E, T, T.T), "mask has shape"),
        ((E, T, T + torch.tensor([1, 0])), "all of sequence 1"),
        ((E, T, T - 0.5), "mask must hold"),
        ((E, E.bool()), "allows no tag at step 0 of sequence 0"),
        ((E, T, None, "total"), "reduction"),
        ((E, torch.tensor([[0, 0], [1, 1], [2, 4], [0, 0]])), "forbidden.* step 2 of sequence 1"),
        ((E, torch.tensor([[2, 0], [-1, 0], [0, 0], [0, 0]])), "forbidden.* step 0 of sequence 0"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        CRF.for_tags(BIO)(*arguments)


def test_bad_layers():
    for make, message in [
        (lambda: CRF(0), "num_tags"),
        (lambda: CRF(2, allowed_starts=[0, 1, 1]), "allowed_starts must be"),
        (lambda: CRF.for_tags(["O", "PER"]), "no chunk tag"),
        (lambda: log_partition(E, torch.zeros(5, 4)), "transitions has shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            make()


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B-PER I-PER B-PER O B-LOC", [(0, 2, "PER"), (2, 3, "PER"), (4, 5, "LOC")]),
        ("I-PER I-LOC I-LOC O I-LOC", [(0, 1, "PER"), (1, 3, "LOC"), (4, 5, "LOC")]),
        ("S-PER B-PER I-PER E-PER E-PER", [(0, 1, "PER"), (1, 4, "PER"), (4, 5, "PER")]),
        ("B M E S", [(0, 3, ""), (3, 4, "")]),
        ("", []),
    ],
)
def test_tags_spell_chunks(tags, expected):
    assert chunks(tags.split()) == expected
