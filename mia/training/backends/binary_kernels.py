"""Numba kernels for the layers of an MLP on 0/1 inputs.

A product with a bit matrix uses the method of Four Russians. Each group of 4 bits is a code from
0 to 15 that selects a precomputed sum of 4 dense rows, so one addition replaces four multiply-adds.
The dense products read the weights in place, where a BLAS would repack them for every batch.

A weight is tiled as (outputs / VECTOR_LENGTH, inputs, VECTOR_LENGTH). Every other matrix is
C-contiguous, has a multiple of `ROW_MULTIPLE` rows, and may have more columns than are used.
Numba invalidates its disk cache per source file, so a kernel's callees must stay in this file.
"""

import math
import operator
import os
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

GROUP_BITS, ROW_MULTIPLE = 4, 8
TABLE_LENGTH = 2**GROUP_BITS
# A block's tables, or `BLOCK_DEPTH` vectors, take 16 kB, half of an L1 cache. The sums of
# `BLOCK_ROWS` rows take half of the registers, and their number does not change a result.
VECTOR_LENGTH, BLOCK_GROUPS, BLOCK_DEPTH = 32, 8, 128
VECTOR_BYTES = 4 * VECTOR_LENGTH
_CPU_FEATURES = os.environ.get("NUMBA_CPU_FEATURES") or binding.get_host_cpu_features().flatten()
BLOCK_ROWS = 8 if "+avx512f" in _CPU_FEATURES else 2
# A code is stored times 16, so that one x86 instruction scales it by 8 to its entry's byte offset.
CODE_SCALE = 16
# Adding this to a float32 rounds it to an integer, and leaves that plus 127 in the low bits.
ROUNDING_OFFSET = 1.5 * 2**23 + 127

_LLVM_VECTOR = ir.VectorType(ir.FloatType(), VECTOR_LENGTH)
_LLVM_INTEGERS = ir.VectorType(ir.IntType(32), VECTOR_LENGTH)
_compile = numba.njit(cache=True, error_model="numpy", fastmath={"contract"})
_inline = numba.njit(forceinline=True)
# Its stub counts the typing context, the first parameter, as an argument of each call.
_intrinsic: Any = intrinsic


class _VectorType(numba.types.Type):
    """`VECTOR_LENGTH` float32 values that LLVM keeps in registers."""


_VECTOR = _VectorType("float32_vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


def _emit_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Point at the element `arguments[1]` of a float32 array, given as such or by its address."""
    if isinstance(signature.args[0], numba.types.Array):
        base = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    else:
        base = builder.inttoptr(arguments[0], ir.FloatType().as_pointer())
    return builder.bitcast(builder.gep(base, [arguments[1]]), _LLVM_VECTOR.as_pointer())


@_intrinsic
def _load_vector(_: Any, array: Any, offset: Any) -> Any:
    """Return the vector that starts `offset` elements after the first element of `array`."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _emit_address(context, builder, signature, arguments)
        return builder.load(address, align=4, typ=_LLVM_VECTOR)

    return _VECTOR(array, numba.intp), emit_code


@_intrinsic
def _store_vector(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` from `offset` elements after the first element of `array`."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _emit_address(context, builder, signature, arguments), align=4)

    return numba.void(array, numba.intp, _VECTOR), emit_code


@_intrinsic
def _prefetch_line(_: Any, array: Any, offset: Any) -> Any:
    """Request the cache line `offset` elements into `array`. It may lie out of bounds."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _emit_address(context, builder, signature, arguments)
        # A read, into the L2 cache, of data.
        _emit_call(builder, "prefetch.p0", ir.VoidType(), address, *map(cgutils.int32_t, (0, 2, 1)))

    return numba.void(array, numba.intp), emit_code


@_intrinsic
def _load_prefix(_: Any, array: Any, offset: Any, count: Any, fill: Any) -> Any:
    """As `_load_vector`, but read at most `count` elements, and set the others to `fill`."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        indices = _LLVM_INTEGERS(list(range(VECTOR_LENGTH)))
        mask = builder.icmp_signed("<", indices, _emit_broadcast(builder, arguments[2]))
        address = _emit_address(context, builder, signature, arguments)
        operands = address, cgutils.int32_t(4), mask, _emit_broadcast(builder, arguments[3])
        return _emit_call(builder, "masked.load.v32f32.p0", _LLVM_VECTOR, *operands)

    return _VECTOR(array, numba.intp, numba.int32, numba.float32), emit_code


@_intrinsic
def _reduce_sum(_: Any, vector: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_reduction(builder, arguments[0], _OPERATIONS[operator.add])

    return numba.float32(_VECTOR), emit_code


@_intrinsic
def _reduce_max(_: Any, vector: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_reduction(builder, arguments[0], _OPERATIONS[max])

    return numba.float32(_VECTOR), emit_code


@_intrinsic
def _shift_into_exponent(_: Any, vector: Any) -> Any:
    """Return the floats whose sign and exponent are the low 9 bits of each value of `vector`."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers = builder.bitcast(arguments[0], _LLVM_INTEGERS)
        return builder.bitcast(builder.shl(integers, _LLVM_INTEGERS(23)), _LLVM_VECTOR)

    return _VECTOR(_VECTOR), emit_code


def _emit_call(builder: Any, name: str, result_type: Any, *operands: Any) -> Any:
    function_type = ir.FunctionType(result_type, [operand.type for operand in operands])
    function = builder.module.declare_intrinsic(f"llvm.{name}", fnty=function_type)
    return builder.call(function, operands)


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, VECTOR_LENGTH)(None)
    first = builder.insert_element(empty, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _LLVM_INTEGERS(None))


def _emit_reduction(builder: Any, vector: Any, emit_operation: Any) -> Any:
    """Combine the two halves of `vector` with `emit_operation`, until one value is left."""
    while count := vector.type.count // 2:
        mask_type = ir.VectorType(cgutils.int32_t, count)
        masks = (mask_type(list(range(start, start + count))) for start in (0, count))
        vector = emit_operation(
            builder, *(builder.shuffle_vector(vector, vector, m) for m in masks)
        )
    return builder.extract_element(vector, cgutils.int32_t(0))


def _register_operation(function: Any, emit_operation: Any) -> None:
    """Define `function` elementwise, for a vector and either a vector or a number."""
    type_callable(function)(lambda _: lambda left, right: _VECTOR if left == _VECTOR else None)

    @lower_builtin(function, _VectorType, numba.types.Any)
    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = arguments
        if signature.args[1] != _VECTOR:
            scalar = context.cast(builder, right, signature.args[1], numba.float32)
            right = _emit_broadcast(builder, scalar)
        return emit_operation(builder, left, right)


# `min` and `max` return a NaN in their first operand, so that divergence reaches the outputs.
_OPERATIONS: dict[Any, Any] = {
    operator.add: lambda builder, x, y: builder.fadd(x, y, flags=["contract"]),
    operator.sub: lambda builder, x, y: builder.fsub(x, y, flags=["contract"]),
    operator.mul: lambda builder, x, y: builder.fmul(x, y, flags=["contract"]),
    operator.truediv: lambda builder, x, y: builder.fdiv(x, y),
    min: lambda builder, x, y: builder.select(builder.fcmp_ordered("<", y, x), y, x),
    max: lambda builder, x, y: builder.select(builder.fcmp_ordered(">", y, x), y, x),
}
for _operation in _OPERATIONS.items():
    _register_operation(*_operation)


def _emit_register(builder: Any, integer: Any) -> Any:
    """Pass `integer` through empty assembly, so that LLVM keeps it in a register of its own."""
    function_type = ir.FunctionType(integer.type, [integer.type])
    return builder.asm(function_type, "", "=r,0", [integer], side_effect=False)


@_intrinsic
def _pin_address(_: Any, address: Any) -> Any:
    """Return `address` in one register. On Intel, an indexed operand costs a micro-operation."""
    return numba.intp(numba.intp), lambda _, builder, __, values: _emit_register(builder, *values)


@_intrinsic
def _add_block_product(_: Any, left: Any, right: Any, output: Any, inner_count: Any) -> Any:
    """Add `left` (BLOCK_ROWS, inner_count) times `right` (inner_count, VECTOR_LENGTH) to `output`.

    Each matrix is a tuple of its address, row stride and column stride, in bytes. `inner_count`
    is rounded up to an even number.
    """

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, right, output = (cgutils.unpack_tuple(builder, matrix) for matrix in arguments[:3])

        def emit_row_pointer(matrix: Any, row: Any) -> Any:
            address = builder.add(matrix[0], builder.mul(row, matrix[1]))
            return builder.inttoptr(address, _LLVM_VECTOR.as_pointer())

        rows = list(map(cgutils.intp_t, range(BLOCK_ROWS)))
        offsets = [rows[0], *(_emit_register(builder, builder.mul(r, left[1])) for r in rows[1:])]
        outputs = [emit_row_pointer(output, row) for row in rows]
        sums = [cgutils.alloca_once_value(builder, builder.load(p, align=4)) for p in outputs]
        cursor = cgutils.alloca_once_value(builder, left[0])
        with cgutils.for_range_slice(builder, rows[0], arguments[3], rows[0].type(2)) as (first, _):
            for index in (first, builder.add(first, rows[1])):
                vector = builder.load(emit_row_pointer(right, index), align=4)
                column = builder.load(cursor)
                for offset, total in zip(offsets, sums, strict=True):
                    pointer = builder.inttoptr(
                        builder.add(column, offset), ir.FloatType().as_pointer()
                    )
                    product = builder.fmul(vector, _emit_broadcast(builder, builder.load(pointer)))
                    builder.store(builder.fadd(builder.load(total), product), total)
                builder.store(_emit_register(builder, builder.add(column, left[2])), cursor)
        for pointer, total in zip(outputs, sums, strict=True):
            builder.store(builder.load(total), pointer, align=4)

    matrix = numba.types.UniTuple(numba.intp, 3)
    return numba.void(matrix, matrix, matrix, numba.intp), emit_code


@_compile
def multiply_bits(
    bits: np.ndarray, offset: np.ndarray, weight: np.ndarray, bias: np.ndarray, output: np.ndarray
) -> None:
    """Set `output` to `(bits - offset) @ weight + bias`.

    `bits` is uint8 (rows, features), with features a multiple of `GROUP_BITS`, and `offset` is
    (features,), or empty for zeros.
    """
    row_count, stride = output.shape
    blocks = _encode_rows(bits)
    tables, sums = _allocate_vectors(BLOCK_GROUPS * TABLE_LENGTH), _allocate_vectors(row_count)
    for tile in range(len(weight)):
        for row in range(row_count):
            _store_vector(sums, row * VECTOR_LENGTH, _load_vector(bias, tile * VECTOR_LENGTH))
        _add_lookup_product(blocks, weight[tile], offset, tables, sums)
        for row in range(row_count):
            total = _load_vector(sums, row * VECTOR_LENGTH)
            _store_vector(output, row * stride + tile * VECTOR_LENGTH, total)


@_compile
def multiply_dense(
    inputs: np.ndarray, weight: np.ndarray, bias: np.ndarray, output: np.ndarray
) -> None:
    """Set `output` to `inputs @ weight + bias`."""
    for tile in range(len(weight)):
        columns = output[:, tile * VECTOR_LENGTH :]
        for row in range(len(output)):
            _store_vector(columns, row * output.shape[1], _load_vector(bias, tile * VECTOR_LENGTH))
        _add_dense_product(inputs, weight[tile], columns)


@_compile
def multiply_transposed(
    grad_output: np.ndarray, weight: np.ndarray, width: int, output: np.ndarray
) -> None:
    """Set `output` to `grad_output @ weight.T`. Both are zero from column `width`."""
    tile_count, input_count, _ = weight.shape
    transposed = _allocate_vectors(tile_count * VECTOR_LENGTH)
    output.fill(0)
    for start in range(0, input_count, VECTOR_LENGTH):
        for tile in range(tile_count):
            for row in range(VECTOR_LENGTH):
                for column in range(VECTOR_LENGTH):
                    value = weight[tile, np.uintp(start + row), column]
                    transposed[np.uintp(tile * VECTOR_LENGTH + column), row] = value
        _add_dense_product(grad_output, transposed[:width], output[:, start:])


@_compile
def add_dense_gradient(
    inputs: np.ndarray, grad_output: np.ndarray, factor: float, output: np.ndarray
) -> None:
    """Add `factor * inputs.T @ grad_output` to `output`, which is tiled like a weight."""
    scaled = _allocate_vectors(len(inputs))
    for tile in range(len(output)):
        _copy_scaled_tile(grad_output, tile, factor, scaled)
        _add_dense_product(inputs.T, scaled, output[tile])


@_compile
def add_binary_gradient(
    bits: np.ndarray, offset: np.ndarray, grad_output: np.ndarray, factor: float, output: np.ndarray
) -> None:
    """Add `factor * (bits - offset).T @ grad_output` to `output`, which is tiled like a weight."""
    blocks = _encode_columns(bits)
    tables, scaled = _allocate_vectors(BLOCK_GROUPS * TABLE_LENGTH), _allocate_vectors(len(bits))
    for tile in range(len(output)):
        sums, total = output[tile], _copy_scaled_tile(grad_output, tile, factor, scaled)
        _add_lookup_product(blocks, scaled, offset[:0], tables, sums)
        for feature in range(len(offset)):
            start = feature * VECTOR_LENGTH
            _store_vector(sums, start, _load_vector(sums, start) - total * offset[feature])


@_compile
def compute_gram(matrix: np.ndarray) -> np.ndarray:
    """Return `matrix @ matrix.T`, zero-padded and tiled like a weight."""
    gram = np.zeros((-(-len(matrix) // VECTOR_LENGTH), len(matrix), VECTOR_LENGTH), np.float32)
    columns = _allocate_vectors(matrix.shape[1])
    for tile in range(len(gram)):
        rows = matrix[tile * VECTOR_LENGTH : (tile + 1) * VECTOR_LENGTH]
        columns[:, len(rows) :] = 0
        for column in range(len(columns)):
            for row in range(len(rows)):
                columns[column, row] = rows[row, column]
        _add_dense_product(matrix, columns, gram[tile])
    return gram


@_compile
def _encode_rows(bits: np.ndarray) -> np.ndarray:
    """Return uint64 (blocks, rows), whose bytes are the codes of `BLOCK_GROUPS` groups of a row."""
    words = bits.view(np.uint32)
    codes = np.empty((len(bits), words.shape[1] + -words.shape[1] % BLOCK_GROUPS), np.uint8)
    for row in range(len(bits)):
        for group in range(words.shape[1]):
            # The product moves the low bit of byte i of a little-endian word to bit 24 + i.
            code = np.uint32(words[row, group] * np.uint32(0x01020408)) >> 24
            codes[row, group] = CODE_SCALE * code
    return np.ascontiguousarray(codes.view(np.uint64).T)


@_compile
def _encode_columns(bits: np.ndarray) -> np.ndarray:
    """As `_encode_rows(bits.T)`, without the transposition."""
    row_count, feature_count = bits.shape
    block_count = -(-row_count // (GROUP_BITS * BLOCK_GROUPS))
    codes = np.empty((block_count * BLOCK_GROUPS, feature_count), np.uint8)
    for group in range(row_count // GROUP_BITS):
        first = GROUP_BITS * group
        for feature in range(feature_count):
            low = bits[first, feature] + 2 * bits[first + 1, feature]
            high = bits[first + 2, feature] + 2 * bits[first + 3, feature]
            codes[group, feature] = CODE_SCALE * (low + 4 * high)
    blocks = np.empty((block_count, feature_count), np.uint64)
    for block in range(block_count):
        for feature in range(feature_count):
            word = np.uint64(0)
            for group in range(BLOCK_GROUPS):
                code = np.uint64(codes[block * BLOCK_GROUPS + group, feature])
                word |= code << np.uint64(8 * group)
            blocks[block, feature] = word
    return blocks


@_inline
def _copy_scaled_tile(matrix: np.ndarray, tile: int, factor: float, output: np.ndarray) -> Any:
    """Copy the columns of `tile`, times `factor`, to `output`, and return the sum of its rows."""
    total = _load_vector(matrix, 0) * 0
    for row in range(len(matrix)):
        vector = _load_vector(matrix, row * matrix.shape[1] + tile * VECTOR_LENGTH)
        _store_vector(output, row * VECTOR_LENGTH, vector * factor)
        total = total + _load_vector(output, row * VECTOR_LENGTH)
    return total


@_compile
def _allocate_vectors(count: int) -> np.ndarray:
    """Return an uninitialised array (count, VECTOR_LENGTH) that starts on a 64-byte cache line."""
    buffer = np.empty(count * VECTOR_LENGTH + 16, np.float32)
    start = (64 - buffer.ctypes.data % 64) // 4
    return buffer[start : start + count * VECTOR_LENGTH].reshape(count, VECTOR_LENGTH)


@_compile
def _add_dense_product(left: np.ndarray, right: np.ndarray, output: np.ndarray) -> None:
    """Add `left @ right` to the first `VECTOR_LENGTH` columns of `output`."""
    for first in range(0, len(right), BLOCK_DEPTH):
        left_address = np.intp(left.ctypes.data) + first * left.strides[1]
        for row in range(0, len(output), BLOCK_ROWS):
            _add_block_product(
                (left_address + row * left.strides[0], *left.strides),
                (np.intp(right.ctypes.data) + first * VECTOR_BYTES, VECTOR_BYTES, 4),
                (np.intp(output.ctypes.data) + row * output.strides[0], *output.strides),
                min(BLOCK_DEPTH, len(right) - first),
            )


@_compile
def _add_lookup_product(
    codes: np.ndarray, dense: np.ndarray, offset: np.ndarray, tables: np.ndarray, sums: np.ndarray
) -> None:
    """Add `(bits - offset) @ dense` to `sums` (rows, VECTOR_LENGTH), with `tables` as scratch.

    `codes` is `_encode_rows(bits)`. An empty `offset` stands for zeros.
    """
    group_count = len(dense) // GROUP_BITS
    # Passing arrays to the inner functions would count references atomically, at twice the time.
    dense_address, tables_address = dense.ctypes.data, tables.ctypes.data
    for first in range(0, group_count, BLOCK_GROUPS):
        count = min(BLOCK_GROUPS, group_count - first)
        for group in range(count):
            start = GROUP_BITS * (first + group)
            base = _load_vector(dense, start * VECTOR_LENGTH) * 0
            for row in range(start, start + GROUP_BITS if len(offset) else start):
                vector = _load_vector(dense, row * VECTOR_LENGTH)
                base = base + vector * -offset[np.uintp(row)]
            _fill_table(dense_address, start, base, tables_address, group * TABLE_LENGTH)
        next_block = dense_address + GROUP_BITS * (first + BLOCK_GROUPS) * VECTOR_BYTES
        block = codes[first // BLOCK_GROUPS].view(np.uint8)
        # A constant `count` lets LLVM unroll the loop over groups.
        if count == BLOCK_GROUPS:
            _add_entries(block, BLOCK_GROUPS, tables_address, sums.ctypes.data, next_block)
        else:
            _add_entries(block, count, tables_address, sums.ctypes.data, next_block)


@_inline
def _add_entries(codes: np.ndarray, count: int, tables: int, sums: int, next_block: int) -> None:
    """Add to each row of `sums` the entries of `tables` that its first `count` codes select."""
    for row in range(len(codes) // BLOCK_GROUPS):
        # Weights that exceed the L2 cache would stall the next block's tables.
        _prefetch_line(next_block, 16 * (row % 64))
        total = _load_vector(sums, row * VECTOR_LENGTH)
        for group in range(count):
            offset = codes[np.uintp(row * BLOCK_GROUPS + group)] * (VECTOR_BYTES // CODE_SCALE)
            entry = _pin_address(np.intp(tables) + offset)
            total = total + _load_vector(entry, group * TABLE_LENGTH * VECTOR_LENGTH)
        _store_vector(sums, row * VECTOR_LENGTH, total)


@_inline
def _fill_table(dense: int, first: int, base: Any, tables: int, start: int) -> None:
    """Set entry `start + c` to `base` plus each row `first + i` of `dense` where c has bit i."""
    low = _load_vector(dense, first * VECTOR_LENGTH)
    high = _load_vector(dense, (first + 1) * VECTOR_LENGTH)
    third = _load_vector(dense, (first + 2) * VECTOR_LENGTH)
    _store_sums(tables, start, base, low, high)
    _store_sums(tables, start + 4, base + third, low, high)
    base = base + _load_vector(dense, (first + 3) * VECTOR_LENGTH)
    _store_sums(tables, start + 8, base, low, high)
    _store_sums(tables, start + 12, base + third, low, high)


@_inline
def _store_sums(tables: int, start: int, base: Any, low: Any, high: Any) -> None:
    """Set four entries from `start` to `base` plus each subset of the vectors `low` and `high`."""
    _store_vector(tables, start * VECTOR_LENGTH, base)
    _store_vector(tables, (start + 1) * VECTOR_LENGTH, base + low)
    base = base + high
    _store_vector(tables, (start + 2) * VECTOR_LENGTH, base)
    _store_vector(tables, (start + 3) * VECTOR_LENGTH, base + low)


@_inline
def _split_exponential(x: Any) -> tuple[Any, Any]:
    """Return a power of two and a fraction, with exp(x) = power * (1 + fraction), for x <= 88.

    The power is zero where exp(x) is denormal.
    """
    x = max(x, -88)
    shifted = x * (1 / math.log(2)) + ROUNDING_OFFSET
    exponent = shifted - ROUNDING_OFFSET
    # log(2) in two parts, of which the first has an exact product with `exponent`.
    x = x - exponent * (355 / 512) - exponent * (math.log(2) - 355 / 512)
    series = ((((x * (1 / 5040) + 1 / 720) * x + 1 / 120) * x + 1 / 24) * x + 1 / 6) * x + 1 / 2
    return _shift_into_exponent(shifted), x * x * series + x


@_compile
def apply_activation(values: np.ndarray, is_tanh: bool) -> None:
    """Apply tanh or ReLU to `values`, in place."""
    for start in range(0, values.size, VECTOR_LENGTH):
        x = _load_vector(values, start)
        if is_tanh:
            # From 10 on, tanh rounds to 1.
            power, fraction = _split_exponential(min(x, 10) * 2)
            expm1 = power * fraction + (power - 1)
            _store_vector(values, start, expm1 / (expm1 + 2))
        else:
            _store_vector(values, start, max(x, 0))


@_inline
def _exponentiate_row(logits: int, count: int, output: int) -> tuple[float, float]:
    """Set `output` to exp(logits - maximum), zero-padded, and return the maximum and the sum.

    `logits` is the address of `count` values, and `output` that of whole vectors.
    """
    maxima = _load_prefix(logits, 0, count, -np.inf)
    for start in range(VECTOR_LENGTH, count, VECTOR_LENGTH):
        maxima = max(maxima, _load_prefix(logits, start, count - start, -np.inf))
    maximum, total = _reduce_max(maxima), _load_prefix(logits, 0, 0, 0)
    for start in range(0, count, VECTOR_LENGTH):
        x = _load_prefix(logits, start, count - start, -np.inf)
        power, fraction = _split_exponential(x - maximum)
        exponential = power * fraction + power
        _store_vector(output, start, exponential)
        total = total + exponential
    return maximum, _reduce_sum(total)


@_compile
def backpropagate_loss(logits: np.ndarray, targets: np.ndarray, grad_logits: np.ndarray) -> None:
    """Set `grad_logits` to the gradient of the mean cross-entropy with the unpadded `targets`."""
    row_count, count = targets.shape
    for row in range(row_count):
        start_byte = row * logits.strides[0]
        output = grad_logits.ctypes.data + start_byte
        _, total = _exponentiate_row(logits.ctypes.data + start_byte, count, output)
        target_sums = _load_prefix(targets, 0, 0, 0)
        for start in range(0, count, VECTOR_LENGTH):
            target_sums = target_sums + _load_prefix(targets, row * count + start, count - start, 0)
        factor = _reduce_sum(target_sums) / total
        for start in range(0, count, VECTOR_LENGTH):
            target = _load_prefix(targets, row * count + start, count - start, 0)
            difference = _load_vector(output, start) * factor - target
            _store_vector(output, start, difference * (1 / row_count))


@numba.njit(cache=True, error_model="numpy", boundscheck=True)
def compute_margins(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `inference.compute_margins`, for unpadded `logits` (records, classes)."""
    row_count, count = logits.shape
    margins, is_correct = np.empty(row_count, np.float32), np.empty(row_count, np.bool_)
    scratch = _allocate_vectors(count // VECTOR_LENGTH + 1)
    for row in range(row_count):
        true_logit, logits[row, labels[row, 0]] = logits[row, labels[row, 0]], -np.inf
        address = logits.ctypes.data + row * logits.strides[0]
        maximum, total = _exponentiate_row(address, count, scratch.ctypes.data)
        margins[row], is_correct[row] = true_logit - maximum - np.log(total), true_logit > maximum
    return margins, is_correct


@_compile
def backpropagate_activation(gradient: np.ndarray, activations: np.ndarray, is_tanh: bool) -> None:
    """Multiply `gradient` by the derivative of the tanh or ReLU that gave `activations`."""
    values, outputs = gradient.ravel(), activations.ravel()
    for index in range(len(values)):
        output = outputs[index]
        values[index] *= np.float32(1) - output * output if is_tanh else np.float32(output > 0)


@_compile
def sum_rows(matrix: np.ndarray, output: np.ndarray) -> None:
    """Set `output`, a multiple of `VECTOR_LENGTH` long, to the sum of the rows of `matrix`."""
    for start in range(0, len(output), VECTOR_LENGTH):
        total = _load_vector(matrix, start)
        for row in range(1, len(matrix)):
            total = total + _load_vector(matrix, row * matrix.shape[1] + start)
        _store_vector(output, start, total)
