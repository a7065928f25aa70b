"""The source of the bytecode interpreter, which Numba and cupyx.jit both compile.

A value is a SIMD vector on the CPU and a scalar on the GPU. Each engine first defines:

    load(frame, slot), store(frame, slot, value)
    offset_frame(frame, slot_count)
    store_input(CONTEXT, frame, slot, input_index, time)     NaN outside the series
    write_output(CONTEXT, frame, slot, output_index, time)
    prefetch(table, index)

`design` and `shared` are the tables of a launch with shared regressors, from their rows for the
time 0.
"""

from gpureg._codegen.bytecode import Opcode

# The arithmetic of the instructions. Each engine defines a function for each signature.
FORMULAS = {
    "broadcast(a)": "a",
    "multiply_add(a, b, c)": "a * b + c",
    "add(a, b)": "a + b",
    "subtract(a, b)": "a - b",
    "multiply(a, b)": "a * b",
    "divide(a, b)": "a / b",
    "negate(a)": "-a",
    "compute_sqrt(a)": "sqrt(a)",
    "is_equal(a, b)": "where(a == b, real(1), real(0))",
    "is_less(a, b)": "where(a < b, real(1), real(0))",
    "is_greater_equal(a, b)": "where(a >= b, real(1), real(0))",
    "is_finite(a)": "where(isfinite(a), real(1), real(0))",
    "select(a, b, c)": "where(real(0) < a, b, c)",
}

_SOURCE = """
@{decorator}
def run_calls(
    calls, call_count, arguments, code, constants, design, design_size, shared, shared_size, stack,
    {context},
):
    for call in range(call_count):
        counter, stop, time = calls[4 * call], calls[4 * call + 1], calls[4 * call + 3]
        frame = offset_frame(stack, calls[4 * call + 2])
        design_row, shared_row = time * design_size, time * shared_size
        while counter < stop:
            opcode, target = code[counter], code[counter + 1]
            a, b = code[counter + 2], code[counter + 3]
            counter += 4
            if opcode == {DOT}:  # `b` is the number of words that follow.
                total, end = load(frame, a), counter + b
                while counter < end:
                    total = multiply_add(
                        load(frame, code[counter]), load(frame, code[counter + 1]), total
                    )
                    counter += 2
                store(frame, target, total)
            elif opcode == {DESIGN_DOT}:
                total, end = load(frame, a), counter + b
                while counter < end:
                    index = design_row + code[counter + 1]
                    total = multiply_add(load(frame, code[counter]), design[index], total)
                    prefetch(design, index + design_size)
                    counter += 2
                store(frame, target, total)
            elif opcode == {DEVIATION_DOT}:
                total, end = load(frame, a), counter + b
                while counter < end:
                    deviation = shared[shared_row + code[counter + 1]] - shared[code[counter + 2]]
                    total = multiply_add(load(frame, code[counter]), deviation, total)
                    counter += 3
                store(frame, target, total)
            elif opcode == {ADD}:
                store(frame, target, add(load(frame, a), load(frame, b)))
            elif opcode == {SUBTRACT}:
                store(frame, target, subtract(load(frame, a), load(frame, b)))
            elif opcode == {MULTIPLY}:
                store(frame, target, multiply(load(frame, a), load(frame, b)))
            elif opcode == {DIVIDE}:
                store(frame, target, divide(load(frame, a), load(frame, b)))
            elif opcode == {NEGATE}:
                store(frame, target, negate(load(frame, a)))
            elif opcode == {SQRT}:
                store(frame, target, compute_sqrt(load(frame, a)))
            elif opcode == {EQUAL}:
                store(frame, target, is_equal(load(frame, a), load(frame, b)))
            elif opcode == {LESS}:
                store(frame, target, is_less(load(frame, a), load(frame, b)))
            elif opcode == {GREATER_EQUAL}:
                store(frame, target, is_greater_equal(load(frame, a), load(frame, b)))
            elif opcode == {IS_FINITE}:
                store(frame, target, is_finite(load(frame, a)))
            elif opcode == {WHERE}:  # Its third operand follows.
                store(
                    frame, target,
                    select(load(frame, a), load(frame, b), load(frame, code[counter])),
                )
                counter += 1
            elif opcode == {MOVE}:
                store(frame, target, load(frame, a))
            elif opcode == {CONSTANT}:
                store(frame, target, broadcast(constants[a]))
            elif opcode == {ARGUMENT}:
                store(frame, target, broadcast(arguments[call]))
            elif opcode == {DESIGN}:
                store(frame, target, broadcast(design[design_row + a]))
            elif opcode == {INPUT}:  # Input `a`, at `b` positions after the call's time.
                store_input({context}, frame, target, a, time + b)
            elif opcode == {SHARED_INPUT}:
                store(frame, target, broadcast(shared[shared_row + a]))
            elif opcode == {PIVOT_INPUT}:
                store(frame, target, broadcast(shared[a]))
            elif opcode == {DEVIATION}:
                store(frame, target, broadcast(shared[shared_row + a] - shared[b]))
            elif opcode == {OUTPUT}:
                write_output({context}, frame, a, b, time)
            elif opcode == {COPY_STATE}:  # From `time` states of `a` slots down the stack.
                for slot in range(a):
                    store(frame, slot, load(frame, slot - time * a))
"""


def generate_interpreter(decorator: str, formula_template: str, context: str) -> str:
    """Return the source of `run_calls`, which runs the calls of a `Schedule` for one task.

    `decorator` compiles it. `formula_template` defines a function from its `signature` and its
    `expression`. `context` lists the parameters that the functions for inputs and outputs take.
    """
    formulas = (
        formula_template.format(signature=signature, expression=expression)
        for signature, expression in FORMULAS.items()
    )
    opcodes = {opcode.name: opcode.value for opcode in Opcode}
    return "\n".join([*formulas, _SOURCE.format(decorator=decorator, context=context, **opcodes)])
