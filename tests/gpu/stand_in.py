"""A stand-in for a GPU. It runs the very same functions on the processor, one thread after another."""

from functools import partial
from types import SimpleNamespace

import llvmlite.binding as llvm
import numpy as np

from mdpspec.builder.codegen.jit import signature
from mdpspec.runtime.gpu import Gpu
from mdpspec.runtime.llvm_target import target_machine
from mdpspec.runtime.ptx import to_ptx

# The threads run last to first, since nothing may depend on their order.
LAUNCHER = """
define i64 @launch_{name}({parameters}i64 %threads) {{
entry:
  br label %test
test:
  %left = phi i64 [%threads, %entry], [%thread, %work]
  %is_done = icmp eq i64 %left, 0
  br i1 %is_done, label %done, label %work
work:
  %thread = sub i64 %left, 1
  %status = call i64 @{name}({parameters}i64 %thread)
  br label %test
done:
  ret i64 0
}}
"""


class OnDevice(np.lib.mixins.NDArrayOperatorsMixin):
    """Like CuPy's arrays, it works with NumPy's functions, and refuses to mix with NumPy's arrays or to become one."""

    def __init__(self, array):
        self.array = array

    def get(self, out=None):
        out = np.empty_like(self.array) if out is None else out
        out[...] = self.array
        return out

    def __array__(self, *arguments, **keywords):
        raise TypeError("an array of the GPU is used on the processor")

    def __array_ufunc__(self, function, method, *arguments, **keywords):
        return applied(function, *arguments, **keywords) if method == "__call__" else NotImplemented

    def __array_function__(self, function, types, arguments, keywords):
        return applied(function, *arguments, **keywords)

    def __getattr__(self, name):
        if name.startswith("__") or name == "ctypes":
            raise AttributeError(name)
        found = getattr(self.array, name)
        return partial(applied, found) if callable(found) else found

    def __getitem__(self, index):
        return OnDevice(np.asarray(self.array[unwrapped(index)]))

    def __setitem__(self, index, value):
        self.array[index if isinstance(index, np.ndarray) else unwrapped(index)] = unwrapped(value)

    def __len__(self):
        return len(self.array)

    def __bool__(self):
        return bool(self.array)

    def __int__(self):
        return int(self.array)

    def __float__(self):
        return float(self.array)


def unwrapped(value):
    if isinstance(value, np.ndarray) and value.ndim:
        raise TypeError("an array of the processor is used on the GPU")
    if isinstance(value, tuple):
        return tuple(map(unwrapped, value))
    return value.array if isinstance(value, OnDevice) else value


def applied(function, *arguments, **keywords):
    result = function(*unwrapped(arguments), **{name: unwrapped(value) for name, value in keywords.items()})
    return OnDevice(np.asarray(result)) if isinstance(result, np.ndarray | np.generic) else result


class OutOfMemoryError(MemoryError):
    pass


class StandIn(Gpu):
    def __init__(self):
        errors = SimpleNamespace(CUDARuntimeError=OSError, CUDADriverError=OSError, CompileException=OSError)
        memory = SimpleNamespace(OutOfMemoryError=OutOfMemoryError)
        self._cupy = SimpleNamespace(
            cuda=SimpleNamespace(memory=memory, runtime=errors, driver=errors, compiler=errors)
        )
        self._engines = []

    def put(self, array):
        return array if isinstance(array, OnDevice) else OnDevice(array.copy())

    def empty(self, size, kind):
        """It is filled with NaN or -1, so that an entry which nothing wrote does not pass for a value."""
        if size > 2**30:
            raise OutOfMemoryError
        return OnDevice(np.full(size * np.dtype(kind).itemsize, 255, np.uint8).view(kind))

    def address(self, array):
        return array.array.ctypes.data

    def free_bytes(self):
        return 2**30

    def wait(self):
        pass

    def load(self, text, functions):
        for name, count in functions.items():
            text += LAUNCHER.format(name=name, parameters="".join(f"i64 %p{place}, " for place in range(count - 1)))
        self._engines.append(engine := llvm.create_mcjit_compiler(llvm.parse_assembly(text), target_machine(0)))
        engine.finalize_object()

        def launch(name, arguments, threads):
            assert len(arguments) + 1 == functions[name]
            signature(functions[name])(engine.get_function_address(f"launch_{name}"))(*arguments, threads)

        return {name: partial(launch, name) for name in functions}


class Lowering(StandIn):
    """It also lowers all that it loads to PTX."""

    ptx = ""

    def load(self, text, functions):
        self.ptx += to_ptx(text, functions, "sm_80")
        return super().load(text, functions)
