"""Compile traced formulas to bytecode, for models whose straight-line source would be too long.

An instruction is four integers: an opcode, a target, and two operands. Targets and operands are
slots of a frame, unless `interpreter.py` says otherwise. A sum of products becomes one instruction,
which is followed by its pairs of operands.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum

import numpy as np

from gpureg._codegen.trace import Operand, Symbol, Trace
from gpureg._lib.typing import Array

Opcode = IntEnum(
    "Opcode",
    "DOT DESIGN_DOT DEVIATION_DOT ADD SUBTRACT MULTIPLY DIVIDE NEGATE SQRT EQUAL LESS "
    "GREATER_EQUAL IS_FINITE WHERE MOVE OUTPUT COPY_STATE "
    "CONSTANT ARGUMENT DESIGN DEVIATION INPUT SHARED_INPUT PIVOT_INPUT STATE",
    start=0,
)
# From here on, an opcode's operands are immediate integers. STATE is never emitted.
_FIRST_LEAF_OPCODE = Opcode.CONSTANT
# The sum of products for each kind of factor that is one scalar for all SIMD lanes.
_SCALAR_DOT_OPCODES = {Opcode.DESIGN: Opcode.DESIGN_DOT, Opcode.DEVIATION: Opcode.DEVIATION_DOT}
_DEVIATION_OPERANDS = Opcode.SHARED_INPUT, Opcode.PIVOT_INPUT
# The opcode of each operation of a `Trace`. A mask is stored as 0 or 1.
_OPCODES_BY_FORM = {
    "{} + {}": Opcode.ADD,
    "{} - {}": Opcode.SUBTRACT,
    "{} * {}": Opcode.MULTIPLY,
    "{} / {}": Opcode.DIVIDE,
    "-{}": Opcode.NEGATE,
    "sqrt({})": Opcode.SQRT,
    "{} == {}": Opcode.EQUAL,
    "{} < {}": Opcode.LESS,
    "{} >= {}": Opcode.GREATER_EQUAL,
    "{} & {}": Opcode.MULTIPLY,
    "isfinite({})": Opcode.IS_FINITE,
    "where({}, {}, {})": Opcode.WHERE,
}


class Node(Symbol):
    """An operation in the graph of a program."""

    def __init__(self, trace: Trace, index: int, opcode: Opcode, operands: "list[Node]") -> None:
        self.trace, self.index, self.opcode, self.operands = trace, index, opcode, operands
        self.immediates: list[int] = []
        self.use_count = 0
        self.slot = -1


class Program(Trace):
    """The namespace in which one program is traced. Its first `state_size` slots hold states.

    `constants` is the pool of all of a kernel's programs. New numbers are appended to it.
    """

    def __init__(self, state_size: int, constants: list[float]) -> None:
        self._constants = constants
        self._nodes: dict[tuple[int, ...], Node] = {}
        self._constant_nodes: dict[str, Node] = {}
        self.state = [self.create_leaf(Opcode.STATE, slot) for slot in range(state_size)]
        self.slot_count = state_size

    def create_leaf(self, opcode: Opcode, *immediates: int) -> Node:
        """Return the value that the instruction `opcode` loads."""
        node = self._get_node((opcode, *immediates), opcode, [])
        node.immediates = list(immediates)
        return node

    def _get_node(self, key: tuple[int, ...], opcode: Opcode, operands: list[Node]) -> Node:
        if (node := self._nodes.get(key)) is None:
            node = self._nodes[key] = Node(self, len(self._nodes), opcode, operands)
        return node

    def _to_node(self, operand: Operand) -> Node:
        if isinstance(operand, Node):
            return operand
        assert not isinstance(operand, Symbol)
        if (key := repr(float(operand))) not in self._constant_nodes:
            self._constant_nodes[key] = self.create_leaf(Opcode.CONSTANT, len(self._constants))
            self._constants.append(operand)
        return self._constant_nodes[key]

    def apply(self, form: str, *operands: Operand) -> Node:
        opcode = _OPCODES_BY_FORM[form]
        nodes = [node if type(node) is Node else self._to_node(node) for node in operands]
        if opcode is Opcode.SUBTRACT and (nodes[0].opcode, nodes[1].opcode) == _DEVIATION_OPERANDS:
            return self.create_leaf(Opcode.DEVIATION, *nodes[0].immediates, *nodes[1].immediates)
        return self._get_node((opcode, *[node.index for node in nodes]), opcode, nodes)

    def compile_update(self, fields: Sequence[Operand]) -> Array:
        """Return the code that overwrites the first slots with `fields`."""
        nodes, targets = [], {}
        for slot, field in enumerate(map(self._to_node, fields)):
            if field is not self.state[slot]:
                node = field
                if field.opcode >= _FIRST_LEAF_OPCODE or field.index in targets:
                    node = self._get_node((Opcode.MOVE, slot), Opcode.MOVE, [field])
                nodes.append(node)
                targets[node.index] = slot
        return self._assemble(nodes, targets)

    def compile_outputs(self, results: Sequence[Operand]) -> Array:
        """Return the code that writes `results` to the outputs, and leaves the state unchanged."""
        nodes = []
        for index, result in enumerate(map(self._to_node, results)):
            nodes.append(self._get_node((Opcode.OUTPUT, index), Opcode.OUTPUT, [result]))
            nodes[-1].immediates = [index]
        return self._assemble(nodes, {})

    def find_read_slots(self, results: Sequence[Operand]) -> list[int]:
        """Return the slots of the state that `results` depend on. The program is then unusable."""
        roots = [*map(self._to_node, results)]
        _count_uses(list(self._nodes.values()), roots)
        return [slot for slot, node in enumerate(self.state) if node.use_count]

    def _assemble(self, roots: list[Node], targets: dict[int, int]) -> Array:
        """Return the code of `roots`. `targets` maps a root's index to the slot it must end in."""
        identity = self._to_node(-0.0)
        graph = list(self._nodes.values())
        _count_uses(graph, roots)
        for node in graph:
            if node.use_count:
                _fuse_products(node, identity)
        for slot, node in enumerate(self.state):
            node.slot = slot

        code: list[int] = []
        free_slots: list[int] = []
        # A vector load right after its lanes' scalar stores would stall, so inputs come first.
        inputs = [node for node in graph if node.opcode is Opcode.INPUT and node.use_count]
        for node in _iter_postorder(inputs + roots):
            words = _encode_operands(node)
            for operand in node.operands:
                operand.use_count -= 1
                if not operand.use_count and operand.slot >= len(self.state):
                    free_slots.append(operand.slot)
            target = targets.get(node.index)
            if node.opcode is Opcode.OUTPUT:
                node.slot = 0
            elif target is not None and not self.state[target].use_count:
                node.slot = target
            elif free_slots:
                node.slot = free_slots.pop()
            else:
                node.slot, self.slot_count = self.slot_count, self.slot_count + 1
            code += (node.opcode, node.slot, *words)
        for node in roots:
            if (target := targets.get(node.index, node.slot)) != node.slot:
                code += (Opcode.MOVE, target, node.slot, 0)
        return np.array(code, np.int32)


def _count_uses(graph: list[Node], roots: list[Node]) -> None:
    """Set `use_count`, which stays 0 for dead code. `graph` has each node after its operands."""
    for node in roots:
        node.use_count += 1
    for node in reversed(graph):
        if node.use_count:
            for operand in node.operands:
                operand.use_count += 1


def _fuse_products(node: Node, identity: Node) -> None:
    """Merge into `node` the products and partial sums that only it reads.

    The operands of a DOT are its initial value and then pairs of factors. The other sums have one
    operand for each product, and the immediates of its scalar factor.
    """
    if node.opcode is Opcode.MULTIPLY:
        factor, scalar = node.operands
        if factor.opcode in _SCALAR_DOT_OPCODES:
            factor, scalar = scalar, factor
        if scalar.opcode in _SCALAR_DOT_OPCODES:
            node.opcode, node.operands = _SCALAR_DOT_OPCODES[scalar.opcode], [identity, factor]
            node.immediates = list(scalar.immediates)
            identity.use_count += 1
            scalar.use_count -= 1
    elif node.opcode is Opcode.ADD:
        total, product = node.operands
        if not _is_private_product(product, identity):
            total, product = product, total
        if not _is_private_product(product, identity):
            return
        has_scalar = product.opcode is not Opcode.MULTIPLY
        node.opcode = product.opcode if has_scalar else Opcode.DOT
        if total.use_count == 1 and total.opcode is node.opcode:
            node.operands, node.immediates = total.operands, total.immediates
        elif total.use_count == 1 and total.opcode is product.opcode:
            node.operands = [identity, *total.operands]
            identity.use_count += 1
        else:
            node.operands = [total]
        node.operands += product.operands[has_scalar:]
        node.immediates += product.immediates
        identity.use_count -= has_scalar


def _is_private_product(node: Node, identity: Node) -> bool:
    """Return whether `node` is one product, and has one reader."""
    if node.opcode in _SCALAR_DOT_OPCODES.values():
        return node.use_count == 1 and len(node.operands) == 2 and node.operands[0] is identity
    return node.use_count == 1 and node.opcode is Opcode.MULTIPLY


def _iter_postorder(roots: list[Node]) -> Iterator[Node]:
    """Yield each node that has no slot yet, right before its first use. The caller assigns one."""
    stack = [iter(roots)]
    parents: list[Node] = []
    while stack:
        for node in stack[-1]:
            if node.slot < 0:
                parents.append(node)
                stack.append(iter(node.operands))
                break
        else:
            stack.pop()
            if parents:
                yield parents.pop()


def _encode_operands(node: Node) -> list[int]:
    """Return the words of the instruction for `node` that follow its target."""
    slots = [operand.slot for operand in node.operands]
    if node.opcode is Opcode.DOT:
        return [slots[0], len(slots) - 1, *slots[1:]]
    if node.opcode in _SCALAR_DOT_OPCODES.values():
        size = len(node.immediates) // (len(slots) - 1)
        terms = zip(slots[1:], *(node.immediates[i::size] for i in range(size)), strict=True)
        words = [word for term in terms for word in term]
        return [slots[0], len(words), *words]
    words = [*slots, *node.immediates]
    return words + [0] * (2 - len(words))
