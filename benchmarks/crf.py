"""A CRF's training step and decoding, beside pytorch-crf's."""

import itertools
from functools import partial

import torch
import torchcrf

from benchmarks.timing import in_turns
from forback.torch import CRF

TAGS, SENTENCES = (9, 17, 37, 64), (16, 32, 64)
_SHORTEST, _LONGEST = 5, 50


def report(counts, device="cpu"):
    print(f"\n{f'CRF on {device}, ms':<24}", "    step    peer  ratio   decode    peer  ratio")
    for tags, sentences in itertools.product(counts or TAGS, SENTENCES):
        torch.manual_seed(tags)
        ours, peer = (kind(tags, batch_first=True).to(device) for kind in (CRF, torchcrf.CRF))
        ours.load_state_dict(peer.state_dict())
        lengths = torch.randint(_SHORTEST, _LONGEST + 1, (sentences, 1), device=device)
        mask = torch.arange(lengths.max(), device=device) < lengths
        emissions = torch.randn(*mask.shape, tags, device=device, requires_grad=True)
        batch = emissions, torch.randint(tags, mask.shape, device=device), mask
        torch.testing.assert_close(_step(ours, *batch), _step(peer, *batch), rtol=1e-3, atol=1e-3)
        times = in_turns(
            [partial(call, layer, *batch) for call in (_step, _decode) for layer in (ours, peer)]
        )
        pairs = times[:2], times[2:]
        cells = (f"{own * 1e3:8.2f}{other * 1e3:8.2f}{other / own:6.1f}x" for own, other in pairs)
        print(f"{tags:2} tags, {sentences} sentences   ", *cells, flush=True)


def _step(layer, emissions, tags, mask):
    gradients = torch.autograd.grad(-layer(emissions, tags, mask), [emissions, *layer.parameters()])
    layer.transitions.data.sub_(gradients[-1], alpha=1e-5)  # or forback would reuse their layout
    if emissions.is_cuda:
        torch.cuda.synchronize()
    return gradients


@torch.no_grad()
def _decode(layer, emissions, _, mask):
    return layer.decode(emissions, mask)
