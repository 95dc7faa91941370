"""A vector of `WIDTH` float32 for Numba, which stays in registers. Numba's own loops cannot keep sums there.

`+`, `-` and `*` work between vectors. Arrays must be contiguous, and are indexed as if flat, with no check of bounds.
Numba's cache does not notice a change to this file: touch those that use it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = config.CPU_FEATURES  # as Numba's cache has them
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten() if config.ENABLE_AVX else ""
WIDTH = 32 if "+avx512f" in _FEATURES else 16  # two registers, with AVX-512 and with AVX2
HALF = WIDTH // 2
_LANES = ir.VectorType(ir.FloatType(), WIDTH)
_ZEROS = ir.Constant(_LANES, None)
_FLOATS = types.Array(types.float32, 1, "C")


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"Vector{WIDTH}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _LANES)


_VECTOR = _VectorType()


def _address(context: Any, builder: Any, array: Any, index: Any) -> Any:
    data = context.make_array(_FLOATS)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _LANES.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def code(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return builder.load(_address(context, builder, *given), align=4, typ=_LANES)

    return _VECTOR(_FLOATS, types.intp), code


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def code(context: Any, builder: Any, _: Any, given: Any) -> None:
        builder.store(given[2], _address(context, builder, *given[:2]), align=4)

    return types.void(_FLOATS, types.intp, _VECTOR), code


def _shuffled(builder: Any, one: Any, other: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(one, other, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), lanes))


@intrinsic
def halves(_: Any, lower: Any, upper: Any) -> Any:
    """One number throughout each half."""

    def code(context: Any, builder: Any, _: Any, given: Any) -> Any:
        one, other = (builder.insert_element(_ZEROS, value, ir.IntType(32)(0)) for value in given)
        return _shuffled(builder, one, other, [0] * HALF + [WIDTH] * HALF)

    return _VECTOR(types.float32, types.float32), code


@intrinsic
def filled(_: Any, value: Any) -> Any:
    def code(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return _shuffled(builder, builder.insert_element(_ZEROS, given[0], ir.IntType(32)(0)), _ZEROS, [0] * WIDTH)

    return _VECTOR(types.float32), code


@intrinsic
def swapped(_: Any, vector: Any) -> Any:
    """With its halves exchanged."""

    def code(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return _shuffled(builder, given[0], _ZEROS, [*range(HALF, WIDTH), *range(HALF)])

    return _VECTOR(_VECTOR), code


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def code(context: Any, builder: Any, _: Any, given: Any) -> Any:
            return getattr(builder, instruction)(*given, flags=["contract"])

        return _VECTOR(_VECTOR, _VECTOR), code

    @overload(operation)
    def between_vectors(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if left == right == _VECTOR else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
