"""Everything that reaches into numba's internals. When a new numba breaks the package, the fault is here."""

import ctypes
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

logger = logging.getLogger(__name__)
config: Any = numba.config
INTERPRETED = bool(config.DISABLE_JIT)  # NUMBA_DISABLE_JIT=1: kernels run as plain Python, for a debugger


def compiled(function: Callable[..., Any], *, from_python: bool, folder: Path | None) -> Any:
    """The function as machine code, which is kept in ``folder``."""
    if INTERPRETED:
        return np.errstate(all="ignore")(function) if from_python else function
    previous, config.CACHE_DIR = config.CACHE_DIR, str(folder or "")
    try:
        # Kernels allocate nothing, so reference counting is off: it would cost more than a short scan does.
        # These fastmath flags let sums vectorise and keep the tests for NaN and infinity.
        dispatcher = numba.njit(  # type: ignore[call-overload]
            cache=folder is not None,
            nogil=True,
            error_model="numpy",
            fastmath={"reassoc", "contract", "arcp", "nsz"},
            no_cfunc_wrapper=True,
            no_cpython_wrapper=not from_python,
            pipeline_class=_KernelCompiler,
            _nrt=False,
        )(function)
    finally:
        config.CACHE_DIR = previous

    def load(signature: Any, context: Any) -> Any:
        try:
            # load_overload would first import the whole compiler, which takes a sixth of a small fit's time.
            return dispatcher._cache._load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            logger.info("The compiled %s in %s is damaged, so it is compiled anew.", function.__name__, folder)
            dispatcher._cache.flush()
            return None

    if folder is not None:
        dispatcher._cache.load_overload = load
    return dispatcher


class _Closed(JITCodeLibrary):
    """Machine code that keeps its own copy of all that it calls."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = "internal"
        passes, builder = self.codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Part(JITCodeLibrary):
    """Code that is only ever linked into a kernel."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # numba stores a pointer in each function's environment, so that much has to exist.
        code = self._final_module
        environments = (str(variable) for variable in code.global_variables if "NumbaEnv" in variable.name)
        self._final_module = llvm.parse_assembly("\n".join(environments))
        super()._finalize_final_module()
        self._final_module = code


class _KernelCompiler(Compiler):
    """Compiles each kernel, with the subkernels below it, as one closed unit.

    Left to itself, numba optimises a subkernel again for every function above it. It then lets all callers share the
    copy that was loaded first, and the copies round their sums differently, so a fresh compilation and a cached one
    would give different answers from one seed. Optimising once also takes a third off the first run's time.
    """

    def compile_extra(self, func: Any) -> Any:
        kind = _Part if self.state.flags.no_cpython_wrapper else _Closed
        self.state.library = kind(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)


class Reference(types.Type):
    """The numba type of a pointer to a named tuple on the caller's stack.

    numba passes a tuple as all the words of all its arrays, which took a third of a scan's time. A kernel therefore
    wraps its tuples in ``by_reference``, and the subkernels read only what they use. An attribute is read from memory
    each time, so take an array into a local before looping over it.
    """

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")


@register_model(Reference)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:  # type: ignore[override]
        return kind.target[kind.target.fields.index(name)]


@lower_getattr_generic(Reference)
def _read_field(_: Any, builder: Any, kind: Reference, pointer: Any, name: str) -> Any:
    return builder.load(cgutils.gep_inbounds(builder, pointer, 0, kind.target.fields.index(name)))


def _by_reference(_: Any, value: Any) -> Any:
    if isinstance(value, types.NoneType):
        return value(value), lambda context, builder, signature, arguments: arguments[0]
    return Reference(value)(value), lambda context, builder, signature, arguments: cgutils.alloca_once_value(
        builder, arguments[0]
    )


def _array_at(_: Any, record: Any, dtype: Any) -> Any:
    """The C-ordered array described by (address, length) or (address, rows, columns).

    numba.carray would need reference counting.
    """
    kind = types.Array(dtype.instance_type, len(record) - 1, "C")

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address, *shape = cgutils.unpack_tuple(builder, arguments[0])
        array, size = (
            context.make_array(kind)(context, builder),
            context.get_constant(types.intp, kind.dtype.bitwidth // 8),
        )
        strides = [*(builder.mul(size, columns) for columns in shape[1:]), size]
        data = builder.inttoptr(address, array.data.type)
        context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return array._getvalue()

    return kind(record, dtype), generate


def _element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _packed_product(_: Any, a: Any, b: Any) -> Any:
    """The sum of products of two variants' allele counts, from their bits for one copy or more and for two.

    Two copies imply one, so a product is 1, 2 or 4 as neither, one or both have two. The loop takes a cache line at a
    time, which the compiler does not do for rows as short as a panel's.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        line = ir.VectorType(word, 8)
        first, second = (
            context.make_array(k)(context, builder, v) for k, v in zip(signature.args, arguments, strict=True)
        )
        lines, total = builder.lshr(first.nitems, word(4)), cgutils.alloca_once(builder, line)
        count = cgutils.get_or_insert_function(builder.module, ir.FunctionType(line, [line]), "llvm.ctpop.v8i64")
        builder.store(line(None), total)
        with cgutils.for_range(builder, lines) as loop:
            a_once, b_once, a_twice, b_twice = (
                builder.load(builder.gep(builder.bitcast(row.data, line.as_pointer()), [at]), align=8)
                for at in (loop.index, builder.add(loop.index, lines))
                for row in (first, second)
            )
            both, double = builder.and_(a_once, b_once), builder.call(count, [builder.and_(a_twice, b_twice)])
            either = builder.call(count, [builder.and_(both, builder.or_(a_twice, b_twice))])
            gain = builder.add(builder.add(builder.call(count, [both]), either), builder.add(double, double))
            builder.store(builder.add(builder.load(total), gain), total)
        add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(word, [line]), "llvm.vector.reduce.add.v8i64"
        )
        return builder.call(add, [builder.load(total)])

    return types.int64(a, b), generate


def _packed_product_in_python(a: Any, b: Any) -> int:
    return sum(int(np.bitwise_count(x & y).sum()) for x in np.split(a, 2) for y in np.split(b, 2))


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        hints = [ir.IntType(32)(hint) for hint in (0, 3, 1)]  # to be read, soon, as data
        words = [_element(context, builder, signature, arguments), *hints]
        kind = ir.FunctionType(ir.VoidType(), [word.type for word in words])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), words)

    return types.none(array, types.intp), generate


def _add_atomically(_: Any, array: Any, index: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", _element(context, builder, signature, arguments), arguments[2], "seq_cst")

    return array.dtype(array, types.intp, array.dtype), generate


def _array_at_in_python(record: tuple[int, ...], dtype: Any) -> Any:
    memory = ctypes.c_char * int(np.prod(record[1:]) * np.dtype(dtype).itemsize)
    return np.ndarray(record[1:], dtype, memoryview(memory.from_address(int(record[0]))))


def _add_in_python(array: Any, index: int, amount: int) -> Any:
    array[index] += amount
    return array[index] - amount


def _instruction(native: Callable[..., Any], in_python: Callable[..., Any]) -> Any:
    return in_python if INTERPRETED else intrinsic(native)


by_reference = _instruction(_by_reference, lambda value: value)
array_at = _instruction(_array_at, _array_at_in_python)
packed_product = _instruction(_packed_product, _packed_product_in_python)
prefetch = _instruction(_prefetch, lambda array, index: None)
add_atomically = _instruction(_add_atomically, _add_in_python)  # returns the element as it was
