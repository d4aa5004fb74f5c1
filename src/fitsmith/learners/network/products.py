"""Products of the small float32 matrices of a network, on processors with AVX-512.

BLAS first copies its operands into packed panels, which matrices that fit in the cache never repay.
Here a tile of the result stays in registers (Goto and van de Geijn, 2008), and nothing is copied.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from fitsmith.learners.walking import Array, compiled

_LANES, _TILE_ROWS = 16, 6
"""Six rows of four vectors take 24 of the 32 registers, and the operands need five more."""
_NARROW, _WIDE = 2 * _LANES, 4 * _LANES
_HAS_WIDE_VECTORS = "+avx512f" in get_host_cpu_features()


def _tile(columns: int) -> Any:
    """Fills a tile of `out` from its corner. Rows past the last one repeat it."""

    def emit(context: Any, code: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        *arrays, row, column = arguments
        left, right, out = (
            context.make_array(kind)(context, code, array)
            for kind, array in zip(signature.args, arrays, strict=False)
        )
        vector = ir.VectorType(ir.FloatType(), _LANES)
        n_rows, depth = cgutils.unpack_tuple(code, left.shape)
        rows = [code.add(row, row.type(offset)) for offset in range(_TILE_ROWS)]
        last = code.sub(n_rows, row.type(1))
        rows = [code.select(code.icmp_signed("<", each, last), each, last) for each in rows]
        starts = [code.add(column, row.type(offset)) for offset in range(0, columns, _LANES)]
        sums = [[cgutils.alloca_once_value(code, vector(None)) for _ in starts] for _ in rows]

        def cell(array: Any, *at: Any, kind: ir.Type = vector) -> Any:
            down, across = map(code.mul, at, cgutils.unpack_tuple(code, array.strides))
            first = code.bitcast(array.data, cgutils.voidptr_t)
            return code.bitcast(code.gep(first, [code.add(down, across)]), kind.as_pointer())

        lane, lanes = ir.IntType(32)(0), ir.VectorType(ir.IntType(32), _LANES)(None)
        with cgutils.for_range(code, depth) as loop:
            factors = [code.load(cell(right, loop.index, start), align=4) for start in starts]
            for each, totals in zip(rows, sums, strict=True):
                value = code.load(cell(left, each, loop.index, kind=vector.element))
                value = code.insert_element(vector(None), value, lane)
                value = code.shuffle_vector(value, value, lanes)
                for factor, total in zip(factors, totals, strict=True):
                    term = code.fmul(value, factor, flags=["contract"])
                    code.store(code.fadd(code.load(total), term, flags=["contract"]), total)
        for each, totals in zip(rows, sums, strict=True):
            for start, total in zip(starts, totals, strict=True):
                code.store(code.load(total), cell(out, each, start), align=4)

    return intrinsic(
        lambda _, left, right, out, row, column: (types.void(left, right, out, row, column), emit)
    )


_narrow_tile, _wide_tile = _tile(_NARROW), _tile(_WIDE)


@compiled("void(f4[:,:], f4[:,::1], f4[:,::1])")
def _multiply(left: Array, right: Array, out: Array) -> None:
    """The last tile of a row overlaps its neighbour, where the columns do not divide evenly."""
    n_rows, n_columns = out.shape
    for column in range(0, n_columns, _WIDE):
        for row in range(0, n_rows, _TILE_ROWS):
            if n_columns - column > _NARROW and n_columns >= _WIDE:
                _wide_tile(left, right, out, row, min(column, n_columns - _WIDE))
            else:
                for start in range(column, n_columns, _NARROW):
                    _narrow_tile(left, right, out, row, min(start, n_columns - _NARROW))


def aligned(*shape: int) -> Array:
    """Float32 zeros that start on a cache line. A vector across two lines loads half as fast."""
    room = np.zeros(np.prod(shape, dtype=int) + _LANES, np.float32)
    return room[-room.ctypes.data // 4 % _LANES :][: len(room) - _LANES].reshape(shape)


def multiply(left: Array, right: Array, out: Array) -> Array:
    """`left @ right`, into `out`. Only `left` is transposed at no cost."""
    if _HAS_WIDE_VECTORS and out.shape[1] >= _NARROW:
        _multiply(left, np.ascontiguousarray(right), out)
        return out
    return np.dot(left, right, out=out)
