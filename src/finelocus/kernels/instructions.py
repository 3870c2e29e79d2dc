"""Processor instructions for which numba has no word."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic


def _element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _count_bits(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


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


count_bits: Any = intrinsic(_count_bits)  # (word)
prefetch: Any = intrinsic(_prefetch)  # (array, index)
add_atomically: Any = intrinsic(_add_atomically)  # (array, index, amount): returns the element as it was
