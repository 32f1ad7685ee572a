"""A method's control-flow graph, weighted by its profile."""

from itertools import chain, pairwise
from typing import Literal, NamedTuple

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.bytecodes import NAMES, Instruction, instructions
from sa.oops.constant_pool import ConstantPool
from sa.oops.method import Handler, Method
from sa.profiles.operands import member_label, named_by
from sa.profiles.profile import MethodProfile
from sa.profiles.sites import Site
from sa.schema import json_form

_SWITCHES = ("tableswitch", "lookupswitch")
_SIGNED = ("bipush", "sipush")


EdgeKind = Literal[
    "taken", "not_taken", "jump", "case", "default", "ret", "fallthrough", "exception"
]


class Operation(NamedTuple):
    """One bytecode in a block."""

    bci: int
    line: int | None
    name: str
    operand: str  # such as "HashMap.get", a branch's target or a number; empty if there is none


@json_form(operations="code")
class Block(NamedTuple):
    """Bytecodes that run one after the other."""

    start: int  # the bci that edges name it by
    operations: tuple[Operation, ...]
    hits: int | None  # how often it ran; None if no counter tells


@json_form(source="from", target="to")
class Edge(NamedTuple):
    """A way from one block to another."""

    source: int
    target: int
    kind: EdgeKind
    label: str  # a case's values, or the class that a handler catches
    hits: int | None  # a fallthrough has no counter, and takes that of its block
    probability: float | None  # among the edges that leave the same block


class FlowGraph(NamedTuple):
    """A method's control flow, weighted by its profile."""

    blocks: list[Block]  # in order of bci; the first is the entry
    edges: list[Edge]


class CountedBlock(NamedTuple):
    body: list[Instruction]
    hits: int | None
    exits: list[Edge]  # but for exceptions


def counted_blocks(method: Method, profile: MethodProfile) -> list[CountedBlock]:
    handlers = method.const.exception_table
    sites = {s.bci: s for s in profile.sites if s.kind != "handler" and not s.is_lower_bound}
    bodies = _split(list(instructions(method.bytecodes)), handlers)
    exits = [_counted_exits(body, sites.get(body[-1].bci)) for body in bodies]
    # The hits of the edges into each block. A handler's are not counted.
    inflow: dict[int, list[int | None]] = {each.bci: [None] for each in handlers}
    inflow.setdefault(0, []).append(profile.profiled_calls)
    for edge in chain.from_iterable(exits):
        inflow.setdefault(edge.target, []).append(edge.hits)
    blocks = []
    for body, edges in zip(bodies, exits, strict=True):
        start, last = body[0].bci, body[-1]
        hits = _block_hits(body, sites, inflow.get(start, [None]))
        if not last.ends_block:
            edges.append(Edge(start, last.next_bci, "fallthrough", "", hits, None))
            inflow.setdefault(last.next_bci, []).append(hits)
        blocks.append(CountedBlock(body, hits, edges))
    return blocks


def most_hits(profile: MethodProfile, bci: int) -> int:
    """A bound on the `hits` of the block that ends at a bci. It needs no bytecodes, so is quick.

    Whatever reaches the block has come past the branch before it, or has jumped to a later place.
    """
    before = [site for site in profile.sites if site.bci <= bci]
    last = next((site for site in reversed(before) if site.target is not None), None)
    start = last.bci if last else -1
    hits = (last.not_taken if last else profile.profiled_calls) or 0
    for site in profile.sites:
        if site.target is None:
            hits += (site.hits or 0) * (start < site.bci <= bci)
            for case in site.cases:
                hits += case.hits * (start < case.target <= bci)
        elif start < site.target <= bci:
            hits += site.taken or 0
    return hits


def flow_graph(vm: HotSpot, profile: MethodProfile) -> FlowGraph:
    method = Method(vm, profile.method.address)
    pool = method.constants
    handlers = method.const.exception_table
    blocks: list[Block] = []
    edges: list[Edge] = []
    for body, hits, exits in counted_blocks(method, profile):
        start = body[0].bci
        operations = (
            Operation(each.bci, method.line_at(each.bci), each.name, _operand(pool, each))
            for each in body
        )
        blocks.append(Block(start, tuple(operations), hits))
        edges += exits
        for handler in handlers:
            if handler.start <= start < handler.end:
                index = handler.class_index
                caught = pool.class_name(index).rpartition("/")[2] if index else "any"
                edges.append(Edge(start, handler.bci, "exception", caught, None, None))
    if not {edge.target for edge in edges} <= {block.start for block in blocks}:
        raise Damaged(f"a branch of {profile} leads to no bytecode")
    return FlowGraph(blocks, edges)


def _split(code: list[Instruction], handlers: list[Handler]) -> list[list[Instruction]]:
    leaders = {0, *(bci for each in handlers for bci in (each.start, each.end, each.bci))}
    for instruction in (each for each in code if each.ends_block):
        leaders.add(instruction.next_bci)
        leaders.update(instruction.jump_targets)
    starts = [index for index, each in enumerate(code) if each.bci in leaders]
    return [code[start:end] for start, end in pairwise([*starts, len(code)])]


def _counted_exits(body: list[Instruction], site: Site | None) -> list[Edge]:
    """The edges that have a counter: all but fallthroughs and exceptions."""
    last = body[-1]
    exits: list[tuple[int, EdgeKind, str, int | None]] = []
    if last.name in _SWITCHES:
        exits = _switch_exits(last, site)
    elif (target := last.branch_target) is None:
        exits = [(case.target, "ret", "", case.hits) for case in site.cases] if site else []
    elif last.name.startswith("if"):
        exits.append((target, "taken", "", site.taken if site else None))
        exits.append((last.next_bci, "not_taken", "", site.not_taken if site else None))
    else:
        exits.append((target, "jump", "", site.taken if site else None))
    total = site.hits if site else None
    return [
        Edge(
            body[0].bci, to, kind, label, hits, hits / total if total and hits is not None else None
        )
        for to, kind, label, hits in exits
    ]


def _switch_exits(
    switch: Instruction, site: Site | None
) -> list[tuple[int, EdgeKind, str, int | None]]:
    """One edge for all the values that lead to the same place."""
    default, cases = switch.switch_targets()
    values: dict[int, list[str]] = {}
    for value, target in cases:
        values.setdefault(target, []).append(str(value))
    values[default] = []
    hits = dict.fromkeys(values, 0)
    for case in site.cases if site else ():
        hits[case.target] += case.hits
    return [
        (target, "case" if names else "default", ", ".join(names), hits[target] if site else None)
        for target, names in values.items()
    ]


def _block_hits(
    body: list[Instruction], sites: dict[int, Site], inflow: list[int | None]
) -> int | None:
    """Edge counters are trusted first, since C1 does not count the calls that it replaces."""
    own = [site for each in body if (site := sites.get(each.bci)) and site.hits is not None]
    if own and own[-1].kind in ("branch", "jump", "switch"):
        return own[-1].hits
    if None not in inflow:
        return sum(filter(None, inflow))
    return max((site.hits or 0 for site in own if site.kind != "type_check"), default=None)


def _operand(pool: ConstantPool, instruction: Instruction) -> str:
    name, operands = instruction.name, instruction.operands
    if member := named_by(pool, instruction):
        return member_label(member)
    if (target := instruction.branch_target) is not None:
        return str(target)
    if name == "iinc":
        return f"{operands[0]} {int.from_bytes(operands[1:], signed=True):+}"
    if name.startswith("ldc"):
        return f"#{instruction.pool_index(pool)}"
    if name == "wide":
        return f"{NAMES[operands[0]]} {int.from_bytes(operands[1:3])}"
    if not operands or name in _SWITCHES:
        return ""
    return str(int.from_bytes(operands, signed=name in _SIGNED))
