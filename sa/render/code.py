"""`code`."""

from collections.abc import Iterator

from sa.code.compiled import CompiledMethod
from sa.code.occupancy import HeapOccupancy
from sa.code.prologue import Prologue
from sa.render.namesakes import Namesakes
from sa.render.text import (
    Line,
    Styled,
    method_label,
    number,
    pairs,
    shown_of,
    size,
    table,
)

_MAY_LACK_CALLEES = (
    "An inline tree may lack small callees: this VM records only those with a call, poll or trap.",
    "It records all under -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints.",
)


def as_table(nmethods: list[CompiledMethod], limit: int) -> Iterator[Line]:
    shown = nmethods[: limit or None]
    names = Namesakes(each.method for each in nmethods)
    yield from table(
        (">ID", ">TIER", "STATE", ">OSR", "ADDRESS", ">CODE", ">FRAME", "SAVES", "METHOD"),
        (
            (
                str(each.id),
                str(each.tier),
                _state(each),
                number(each.osr_bci) if each.is_osr else "-",
                f"{each.code_begin:#x}",
                number(each.code_size),
                number(each.frame_size),
                (",".join(each.prologue.saved_registers) or "-") if each.prologue else "?",
                names.label(each.method),
            )
            for each in shown
        ),
    )
    yield from shown_of(len(shown), len(nmethods), "nmethods")


def as_details(nmethods: list[CompiledMethod], limit: int) -> Iterator[Line]:
    shown = nmethods[: limit or None]
    names = Namesakes(each.method for each in nmethods)
    for each in shown:
        yield from heading(each, names.suffix(each.method))
        for depth, bci, method in each.inlined or ():
            yield "  " * depth, Styled(f"@{bci} ", "dim"), method_label(method)
        yield ""
    if any(each.may_lack_callees for each in shown):
        yield from (Styled(line, "dim") for line in _MAY_LACK_CALLEES)
    yield from shown_of(len(shown), len(nmethods), "nmethods")


def heading(code: CompiledMethod, loader: str = "") -> Iterator[Line]:
    osr = f", OSR at bci {number(code.osr_bci)}" if code.is_osr else ""
    what = f"  compile id {code.id}, tier {code.tier}{osr}, "
    yield Styled(method_label(code.method) + loader, "cyan"), what, _state(code)
    sizes = code.sizes
    rows = [
        (
            "code",
            f"{_span(code.code_begin, code.code_size)}: {sizes.instructions:,} of instructions, "
            f"{sizes.stubs:,} of stubs",
        ),
        (
            "nmethod",
            f"{_span(code.address, sizes.blob)}; {sizes.constants:,} of constants, "
            f"{sizes.debug_info:,} of debug information",
        ),
        ("prologue", _prologue_text(code.prologue)),
    ]
    yield from (("  ", *line) for line in pairs(rows))


def heaps_table(heaps: list[HeapOccupancy]) -> Iterator[Line]:
    return table(
        ("CODE HEAP", ">USED", ">OF", ">%", ">LARGEST FREE", ">BLOBS", ">TIMES FULL"),
        (
            (
                heap.name.removeprefix("CodeHeap ").strip("'"),
                size(heap.used),
                size(heap.reserved),
                f"{100 * heap.used / max(heap.reserved, 1):.0f}",
                size(heap.largest_free),
                number(heap.blobs),
                Styled(number(heap.full_count), "red")
                if heap.full_count
                else number(heap.full_count),
            )
            for heap in heaps
        ),
    )


def _prologue_text(prologue: Prologue | None) -> str:
    if not prologue or not prologue.stack_bytes:
        return "builds no frame" if prologue else "?"
    return (
        f"{_span(prologue.begin, prologue.code_bytes)}: {prologue.stack_bytes:,} bytes of stack, "
        f"saves {', '.join(prologue.saved_registers) or 'nothing'}"
        f"{'; closed by a jump' if prologue.is_patched else ''}"
    )


def _span(begin: int, length: int) -> str:
    return f"{begin:#x}-{begin + length:#x}, {length:,} bytes"


def _state(code: CompiledMethod) -> str:
    text = code.state.replace("_", " ")
    return text if code.state == "in_use" else Styled(text, "yellow")
