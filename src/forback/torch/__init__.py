"""A linear-chain CRF for PyTorch, on forback's engine. It needs the `torch` extra."""

from forback.extras import needing

with needing("torch", __name__):
    from forback.torch.crf import CRF
    from forback.torch.functions import log_partition
    from forback.torch.schemes import chunks

__all__ = ["CRF", "chunks", "log_partition"]
