"""The arithmetic of spans, the kernel's files, and the findings, without a VM."""

import random

import pytest

from sa.footprint.findings import what_stands_out
from sa.footprint.residency import resident_by_mapping
from sa.footprint.results import ContainerMemory, Footprint, MallocArena, MemoryOwner, NmtRow
from sa.footprint.spans import Spans
from sa.render.footprint import as_text
from sa.render.text import to_text
from sa.target import limits

MB = 1 << 20


@pytest.mark.parametrize("seed", range(50))
def test_spans_agree_with_sets(seed):
    chance = random.Random(seed)

    def make():
        starts = (chance.randrange(60) for _ in range(chance.randrange(8)))
        ranges = [range(start, start + chance.randrange(12)) for start in starts]
        return Spans.of(ranges), set().union(*ranges)

    (one, first), (other, second) = make(), make()
    cases = [(one & other, first & second), (one - other, first - second)]
    cases += [(one | other, first | second), (Spans.union([one, other]), first | second)]
    for spans, expected in cases:
        assert [at for span in spans for at in span] == sorted(expected)
        assert spans.size == len(expected) and len(set(spans.edges)) == len(spans.edges)
    assert one.size_within(other) == len(first & second)


def test_pages_from_the_pool_of_huge_pages_count():
    smaps = (
        "e0000000-100000000 rw-p 00000000 00:0f 7    /anon_hugepage (deleted)\n"
        "Size:  524288 kB\nRss:  0 kB\nShared_Hugetlb:  0 kB\nPrivate_Hugetlb:  4096 kB\n"
        "7f0000000000-7f0000002000 rw-p 00000000 00:00 0\nRss:  4 kB\nPss:  4 kB\nSwapPss:  4 kB\n"
        "7f0000002000-7f0000004000 ---p 00000000 00:00 0\nRss:  0 kB\n"
    )
    assert list(resident_by_mapping(smaps).items()) == [
        (range(0xE0000000, 0x100000000), 4 * MB),
        (range(0x7F0000000000, 0x7F0000002000), 4096),
    ]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def group(folder, limit, used):
    stat = "active_file 10\ninactive_file 20\n"
    names = (f"{folder}/memory.{name}" for name in ("max", "current", "stat"))
    return dict(zip(names, (f"{limit}\n", f"{used + 30}\n", stat), strict=True))


def test_the_limit_is_the_targets_and_may_be_a_parents(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PROC", tmp_path / "proc")
    mount = f"1 1 0:1 / {tmp_path}/groups rw - cgroup2 cgroup2 rw\n"
    write(tmp_path, {"proc/self/mountinfo": mount, "proc/self/cgroup": "0::/admin\n"})
    write(tmp_path, {"proc/7/cgroup": "0::/pod/app\n", "proc/8/cgroup": "0::/free\n"})
    write(tmp_path, group("groups/admin", 50, 49) | group("groups/free", "max", 5))
    write(tmp_path, group("groups/pod", 1000, 900) | group("groups/pod/app", 800, 500))
    assert limits.container_limit(7) == ("the cgroup /pod", 1000, 100)
    assert limits.container_limit(8) is None


def test_the_limit_is_seen_from_a_neighbouring_container(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PROC", tmp_path / "proc")
    ours = f"1 1 0:1 / {tmp_path}/groups rw - cgroup2 cgroup2 rw\n"
    theirs = "1 1 0:1 /../app /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"
    write(tmp_path, {"proc/self/mountinfo": ours, "proc/7/mountinfo": theirs})
    write(tmp_path, {"proc/7/cgroup": "0::/../app\n"} | group("groups", 50, 49))
    write(tmp_path, group("proc/7/root/sys/fs/cgroup", 800, 500))
    assert limits.container_limit(7)[1:] == (800, 300)


def footprint(limit=None, used=0, max_heap=256, nmt=None, **megabytes):
    names = ("heap", "heap_views", "direct_buffers", "malloc", "malloc_free", "mapped_files")
    maximum = {"heap": max_heap * MB, "direct_buffers": max_heap * MB}
    owners = [MemoryOwner(it, megabytes.get(it, 0) * MB, maximum.get(it), 1) for it in names]
    container = limit and ContainerMemory("the cgroup /app", limit * MB, used * MB)
    arenas = [MallocArena(1 << 40, 0, 0)]
    total = sum(megabytes.values()) * MB
    found = Footprint(
        total, False, owners, 0, total, 0, container, "glibc", arenas, [], nmt, {}, []
    )
    return found._replace(findings=what_stands_out(found))


def kinds(found):
    return [(finding.kind, finding.owner) for finding in found.findings]


def test_a_container_that_is_killed_although_its_heap_is_small():
    found = footprint(512, 490, heap=60, malloc_free=300, direct_buffers=120, malloc=10)
    assert kinds(found) == [
        ("near_limit", None),
        ("heap_can_outgrow", "heap"),
        ("large", "malloc_free"),
        ("large", "direct_buffers"),
    ]
    assert found.findings[1].size == (256 + 430 - 512) * MB
    assert "512.0 MB, of which the cgroup /app uses 490.0 MB (96%)" in to_text(as_text(found, 5))


def test_neither_views_nor_files_count_against_the_limit():
    found = footprint(512, 250, heap=200, heap_views=400, malloc=20, mapped_files=300)
    assert kinds(found) == [("heap_views", "heap_views")]


def test_the_rest_of_the_container_and_a_full_owner_are_named():
    assert kinds(footprint(1024, 700, heap=100, malloc=20)) == [("outside_process", None)]
    assert kinds(footprint(direct_buffers=250))[0] == ("near_maximum", "direct_buffers")


def test_nmt_tells_who_called_malloc():
    def remark(tracked):
        nmt = [NmtRow("Compiler", 0, 0, tracked * MB)]
        return footprint(nmt=nmt, malloc=300).findings[0].message

    assert "nothing of 280.0 MB" in remark(20) and '"Compiler"' in remark(290)
