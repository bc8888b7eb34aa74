"""Compile kernels on first use and keep them in Numba's disk cache."""

import contextlib
import functools
import hashlib
import inspect
import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from numba import config, types
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import overload_method, register_jitable

Protocol = TypeVar("Protocol", bound=type)

CPU_FEATURES: str = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

# Kernels never allocate, so they skip reference counting, which costs atomics in inner loops.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INLINED = {**OPTIONS, "forceinline": True}

_register: Callable[[Callable[..., Any]], Callable[..., Any]] = register_jitable(**INLINED)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of several kernels, compiled into each of them."""
    return _register(function)


def compiled_methods(protocol: Protocol) -> Protocol:
    """Let kernels call a protocol's methods on any named tuple that has them, and inline them."""

    def register(method: Callable[..., Any]) -> None:
        @functools.wraps(method)
        def choose(self: Any, *arguments: Any) -> Any:
            return getattr(self.instance_class, method.__name__, None)

        overload_method(types.BaseNamedTuple, method.__name__, jit_options=INLINED, strict=False)(
            choose
        )

    for name, method in vars(protocol).items():
        if not name.startswith("_"):
            register(method)
    return protocol


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` for each set of argument types it meets. It runs without the GIL."""
    options = {**OPTIONS, "nopython": True, "nogil": True}
    compiled: Callable[..., Any] = _Kernel(function, locals={}, targetoptions=options)
    return compiled


class Variants:
    """A kernel as compiled for a `key` that settles its types, which are slow to inspect."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self._compiled: dict[Hashable, Callable[..., Any]] = {}

    def __call__(self, key: Hashable, *arguments: Any) -> Any:
        return (self._compiled.get(key) or self.variant(key, arguments))(*arguments)

    def variant(self, key: Hashable, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        if key not in self._compiled:
            signature = tuple(map(self._function.typeof_pyval, arguments))
            self._compiled[key] = self._function.compile(signature)
        return self._compiled[key]


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """A dispatcher that names each compiled variant after everything its code depends on.

    Numba derives cache files and symbols from the function's name. Left alone it would miss edits
    to inlined code in other files, and two processes could give one name to different variants.
    """

    def compile(self, signature: Any) -> Any:
        # A named tuple prints without its module, and each family has a `_Formulas`.
        classes = [
            getattr(t, "instance_class", None) for t in getattr(signature, "args", signature)
        ]
        # Methods are inlined too, and an operator may come from outside the engine.
        ours = [kind for kind in classes if kind and kind.__module__.startswith("forback.")]
        files = __file__, *map(inspect.getfile, [self.py_func, *ours])
        sources = [_digest(Path(file).parent) for file in files]
        identity = f"{sources} {signature} {classes} {CPU_FEATURES} {config.BOUNDSCHECK}"
        digest = hashlib.sha256(identity.encode()).hexdigest()[:20]
        with global_compiler_lock:
            self.py_func.__qualname__ = f"{self.py_func.__name__}_{digest}"
            with contextlib.suppress(RuntimeError):  # no writable folder: compile every time
                self.enable_caching()
            return super().compile(signature)


@functools.cache
def _digest(folder: Path) -> str:
    sources = sorted(folder.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit a lock that nobody releases.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
