"""A recording as a flame graph, as collapsed stacks, or for speedscope."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from os.path import commonprefix
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from sa.errors import SaError
from sa.output import whole_file
from sa.render.json import json_line
from sa.render.page import one_file_page
from sa.render.record.names import THREAD_KINDS, error_rates, frame_name, headline, remarks
from sa.render.text import safe
from sa.sampling.results import Recording, SampledFrame, SampledStack

K = TypeVar("K", bound=Hashable)
# What a page needs to call `flameGraph(flame_data(recording))`, after the report's dom.js.
FLAME_STYLE, FLAME_SCRIPT = "record/page/flame.css", "record/page/flame.js"
_SPEEDSCOPE_SCHEMA = "https://www.speedscope.app/file-format-schema.json"


class _FrameTable(Generic[K]):
    """Numbers for frames, of which those with the same key share one."""

    def __init__(self, key_of: Callable[[SampledFrame], K]) -> None:
        self.keys: dict[K, int] = {}
        self._key_of = key_of
        self._by_identity: dict[int, int] = {}  # a recording shares its frames among its stacks

    def outermost_first(self, stack: SampledStack) -> tuple[int, ...]:
        known, frames = self._by_identity, stack.frames[::-1]
        try:
            return tuple(map(known.__getitem__, map(id, frames)))
        except KeyError:
            for frame in frames:
                if id(frame) not in known:
                    known[id(frame)] = self.keys.setdefault(self._key_of(frame), len(self.keys))
            return self.outermost_first(stack)


def flame_data(recording: Recording) -> dict[str, Any]:
    """Stacks are in order, and each gives only the frames that it does not share with the last."""
    frames = _FrameTable(lambda frame: (frame_name(frame), _colour(frame)))
    threads: dict[tuple[str, str], int] = {}
    counts: Counter[tuple[tuple[int, ...], int, str]] = Counter()
    for stack in recording.stacks:
        thread = threads.setdefault((stack.thread, THREAD_KINDS[stack.thread_kind]), len(threads))
        counts[frames.outermost_first(stack), thread, stack.state] += stack.hits
    rows = []
    last: Any = ()
    for (path, thread, state), hits in sorted(counts.items()):
        shared = len(commonprefix([last, path]))  # noqa: RUF071, as these are no paths of files
        rows.append([hits, thread, state, shared, *path[shared:]])
        last = path
    return {"frames": list(frames.keys), "threads": list(threads), "stacks": rows}


def _colour(frame: SampledFrame) -> str:
    if frame.method:
        return f"tier{frame.tier}{' inlined' if frame.kind == 'inlined' else ''}"
    return "jvm" if frame.kind == "stub" or frame.library == "libjvm.so" else frame.kind


def flame_graph(recording: Recording, title: str) -> bytes:
    data = {
        "title": title,
        "facts": f"{headline(recording)} {error_rates(recording)}",
        "remarks": list(remarks(recording)),
        "flame": flame_data(recording),
    }
    styles = ("report/page/page.css", FLAME_STYLE, "record/page/alone.css")
    scripts = ("report/page/dom.js", FLAME_SCRIPT, "record/page/alone.js")
    return one_file_page("sa record", styles, scripts, data).encode()


def collapsed_stacks(recording: Recording, title: str) -> bytes:
    frames = _FrameTable(lambda frame: safe(frame_name(frame)).replace(";", "\\u003b"))
    counts: Counter[tuple[int, ...]] = Counter()
    for stack in recording.stacks:
        counts[frames.outermost_first(stack)] += stack.hits
    names = list(frames.keys)
    lines = (
        f"{';'.join(map(names.__getitem__, path)) or '[unknown]'} {hits}\n"
        for path, hits in counts.items()
    )
    return "".join(sorted(lines)).encode()


def speedscope(recording: Recording, title: str) -> bytes:
    """One profile for each thread, the busiest first."""
    frames = _FrameTable(lambda frame: (frame_name(frame), frame.library))
    threads: dict[str, Counter[tuple[int, ...]]] = defaultdict(Counter)
    for stack in recording.stacks:
        threads[stack.thread][frames.outermost_first(stack)] += stack.hits
    profiles = [
        {
            "type": "sampled",
            "name": thread,
            "unit": "seconds",
            "startValue": 0,
            "endValue": counts.total() / recording.rate,
            "samples": list(counts),
            "weights": [hits / recording.rate for hits in counts.values()],
        }
        for thread, counts in sorted(threads.items(), key=lambda item: -item[1].total())
    ]
    shared = [{"name": name} | ({"file": file} if file else {}) for name, file in frames.keys]
    head = {"$schema": _SPEEDSCOPE_SCHEMA, "name": title, "exporter": "sa"}
    return json_line(head | {"shared": {"frames": shared}, "profiles": profiles})


class FileForm(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    content: Callable[[Recording, str], bytes]


FORMS = (
    FileForm("a flame graph", (".html", ".htm"), flame_graph),
    FileForm("collapsed stacks", (".collapsed", ".folded", ".txt"), collapsed_stacks),
    FileForm("a speedscope profile", (".speedscope.json", ".speedscope", ".json"), speedscope),
)


def form_of(path: Path) -> FileForm:
    for form in FORMS:
        if path.name.lower().endswith(form.suffixes):
            return form
    choices = ", ".join(f"{form.suffixes[0]} for {form.name}" for form in FORMS)
    raise SaError(f"the name {path.name} does not say what to write", f"End it in {choices}.")


def write_recording(
    recording: Recording, output: str | os.PathLike[str], *, title: str = "", force: bool = False
) -> None:
    """Write the form that the name's ending asks for, over an existing file only with `force`."""
    content = form_of(Path(output)).content(recording, title or "sa record")
    with whole_file(output, force) as file:
        file.write(content)
