"""Control-flow graphs for Graphviz."""

from collections.abc import Iterator

from sa.profiles.flow import Block, Edge, FlowGraph
from sa.profiles.profile import MethodProfile
from sa.render.profiles import counts_text, share
from sa.render.text import method_label, safe

_OPERATIONS_SHOWN = 24
_LABEL_LENGTH = 120


def as_dot(graphs: list[tuple[MethodProfile, FlowGraph]]) -> Iterator[str]:
    """One drawing, with a frame around each method."""
    yield "digraph profile {"
    yield '  graph [fontname="Helvetica"];'
    yield '  node [shape=box, style=filled, fontname="Courier", fontsize=10];'
    yield '  edge [fontname="Helvetica", fontsize=10];'
    for index, (profile, graph) in enumerate(graphs):
        hottest = max((block.hits or 0 for block in graph.blocks), default=0) or 1
        totals = {block.start: block.hits for block in graph.blocks}
        yield f"  subgraph cluster_{index} {{"
        yield f"    label={_quoted([method_label(profile.method), counts_text(profile.counts)])};"
        for block in graph.blocks:
            yield f"    m{index}_{block.start} [{_block_style(block, hottest)}];"
        for edge in graph.edges:
            style = _edge_style(edge, totals[edge.source], hottest)
            yield f"    m{index}_{edge.source} -> m{index}_{edge.target} [{style}];"
        yield "  }"
    yield "}"


def _block_style(block: Block, hottest: int) -> str:
    numbers = [each.line for each in block.operations if each.line]
    title = []
    if numbers:
        first, last = min(numbers), max(numbers)
        title.append(f"line {first}" if first == last else f"lines {first}-{last}")
    if block.hits is not None:
        title.append(f"count {block.hits:,}")
    code = [f"{each.bci}: {each.name} {each.operand}".rstrip() for each in block.operations]
    if len(code) > _OPERATIONS_SHOWN:
        half = _OPERATIONS_SHOWN // 2
        code[half:-half] = [f"({len(code) - 2 * half:,} more)"]
    label = _quoted([", ".join(title), *code] if title else code)
    grey = ", color=gray60, fontcolor=gray45" if block.hits == 0 else ""
    return f'label={label}, fillcolor="0.07 {0.55 * (block.hits or 0) / hottest:.2f} 1"{grey}'


def _edge_style(edge: Edge, total: int | None, hottest: int) -> str:
    if edge.kind == "exception":
        return f"label={_quoted([edge.label])}, style=dashed, color=gray60, fontcolor=gray45"
    is_choice = edge.kind not in ("jump", "fallthrough")
    label = [f"{edge.kind.replace('_', ' ')} {edge.label}".rstrip()] if is_choice else []
    if edge.hits is not None:
        label.append(share(edge.hits, total if is_choice else None))
    width = 1 + 4 * min((edge.hits or 0) / hottest, 1)
    dotted = ", style=dotted" if edge.hits == 0 else ""
    return f"label={_quoted(label)}, penwidth={width:.1f}{dotted}"


def _quoted(lines: list[str]) -> str:
    """Lines set flush left. Names come from the target, so none of them may act as DOT."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    cut = (line if len(line) <= _LABEL_LENGTH else f"{line[:_LABEL_LENGTH]}…" for line in lines)
    return '"' + "".join(f"{safe(line).translate(escapes)}\\l" for line in cut) + '"'
