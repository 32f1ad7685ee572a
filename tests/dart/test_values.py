"""Values against the program's arithmetic, the VM service and the VM's own trace."""

import re
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import cache
from itertools import product
from types import SimpleNamespace

import pytest

import sa
from sa.dart import DartVm
from tests.harness import vms
from tests.harness.dart import EXACT, SERVICE, SHAPES, running_dart

CORES = ("gcore", "kernel")
FLAGS = [*SERVICE, *EXACT, "--trace-deoptimization"]
INCREMENT = re.compile(r"add qword ptr \[rax \+ \w+\], 2")


def line_of(text):
    return next(n for n, line in enumerate(SHAPES.read_text().splitlines(), 1) if text in line)


def ask_service(service):
    """For each function of the program and of dart:convert, by class and name."""
    isolate = service.call("getIsolate")
    convert = next(each for each in isolate["libraries"] if each["uri"] == "dart:convert")
    truth = {}
    for library in (isolate["rootLib"], convert):
        for function in service.functions_of(library):
            owner = function["owner"]["name"] if function["owner"]["type"] == "@Class" else ""
            name = re.sub(r"@\d+", "", function.get("_vmName", function["name"]))
            row = truth[library["uri"], owner, name] = SimpleNamespace(
                usage=function["_usageCounter"],
                deoptimizations=function["_deoptimizations"],
                is_optimized=function.get("code", {}).get("_optimized", False),
                kind=function["_kind"],
                edges=None,
            )
            if "_icDataArray" in function:
                edges, _, *caches = service.get(function["_icDataArray"])["elements"]
                counts = service.get(edges)["elements"] if edges["kind"] == "List" else []
                row.edges = [int(count["valueAsString"]) for count in counts]
                row.selectors = [re.sub(r"@\d+", "", cache["_selector"]) for cache in caches]
                row.receivers = receivers_of(service, function["location"])
    return truth


def receivers_of(service, location):
    if location.get("endTokenPos", -1) <= location["tokenPos"]:
        return None
    report = service.call(
        "getSourceReport",
        reports="[_CallSites]",
        scriptId=location["script"]["id"],
        tokenPos=location["tokenPos"],
        endTokenPos=location["endTokenPos"],
    )
    calls = Counter()
    for part in report["ranges"]:
        if part["startPos"] == location["tokenPos"]:
            for site in part.get("callSites", []):
                for entry in site["cacheEntries"]:
                    if "receiver" in entry:
                        calls[entry["receiver"]["name"]] += entry["count"]
    return +calls


@pytest.fixture(scope="module")
def targets(scratch):
    """For each SDK, one program that stays alive, and one that leaves both kinds of core."""

    @cache
    def start(version, kinds):
        command = [vms.dart_sdk(version) / "bin" / "dartvm", *FLAGS, SHAPES, "host"]
        dart = programs.enter_context(running_dart(command, scratch(), ["READY", "GUEST"]))
        with dart.service() as service:
            truth = ask_service(service)
        return {kind: (dart, dart.target(kind), truth) for kind in kinds}

    with ExitStack() as programs:
        yield lambda version, kind: start(version, (kind,) if kind == "live" else CORES)[kind]


@pytest.fixture(
    scope="module", params=list(product(vms.DART_RELEASES, ("live", *CORES))), ids="-".join
)
def run(request, targets):
    version, kind = request.param
    dart, target, truth = targets(version, kind)
    with sa.attach(target) if kind == "live" else sa.open_core(target) as vm:
        assert isinstance(vm, DartVm)
        yield SimpleNamespace(
            version=version,
            kind=kind,
            vm=vm,
            truth=truth,
            trace=dart.errors(),
            functions=vm.methods(),
            profiles=vm.profiles(),
        )


def key(function):
    return function.library, function.class_name, function.name


def is_host(function):
    return function.group.name == str(SHAPES)


def own(profiles, name):
    (profile,) = (p for p in profiles if is_host(p.function) and p.function.qualified_name == name)
    return profile


def test_info(run):
    assert run.vm.version.startswith(f"{run.version}.")
    assert run.vm.arguments == FLAGS
    assert run.vm.main == str(SHAPES)
    groups = {group.name: group.is_system for group in run.vm.isolate_groups()}
    system = {"vm-service": True, "kernel-service": True}
    assert groups == {str(SHAPES): False, SHAPES.as_uri(): False, **system}
    crash = run.vm.crash()
    assert (crash and crash.signal) == ("SIGABRT" if run.kind == "kernel" else None)


def test_counters_equal_the_service(run):
    ours = {key(each): each for each in run.functions if is_host(each)}
    assert len(run.truth) > 500
    assert any(row.is_optimized for row in run.truth.values())
    for name, row in run.truth.items():
        function = ours[name]
        found = function.usage, function.deoptimizations, function.is_optimized, function.kind
        assert found == (row.usage, row.deoptimizations, row.is_optimized, row.kind), name


def test_profiles_equal_the_service(run):
    ours = {key(each.function): each for each in run.profiles if is_host(each.function)}
    profiled = {name: row for name, row in run.truth.items() if row.edges is not None}
    assert len(profiled) > 30 and profiled.keys() == ours.keys() & run.truth.keys()
    for name, row in profiled.items():
        sites = ours[name].sites
        assert ours[name].edges == row.edges, name
        assert [site.selector for site in sites] == row.selectors, name
        calls = Counter()
        for site in sites:
            # The service leaves out the calls that have no place in the source.
            calls.update({each.class_name: each.calls for each in site.receivers if site.line})
        assert row.receivers in (None, +calls), name


def test_profiles_equal_the_arithmetic(run):
    assert sorted(own(run.profiles, "classify").edges) == [0, 300, 700, 1000]
    # A block that has a counter and never ran is 0: main has neither churned nor littered.
    assert own(run.profiles, "main").blocks.count(0) >= 2
    assert own(run.profiles, "classify").blocks.count(None) == 1
    (site,) = own(run.profiles, "measure").sites
    assert (site.selector, site.line, site.calls) == ("area", line_of("// polymorphic"), 600)
    receivers = [(each.class_name, each.calls) for each in site.receivers]
    assert receivers == [("Square", 300), ("Circle", 200), ("_Hidden", 100)]
    assert not site.is_megamorphic
    assert own(run.profiles, "measureAny").sites[0].is_megamorphic
    calls = {site.selector: site for site in own(run.profiles, "count").sites}
    assert (calls["classify"].calls, calls["classify"].is_static) == (1000, True)
    assert (calls["set:size"].calls, calls["set:size"].is_static) == (13, False)


def test_closures_tear_offs_and_initializers(run):
    entries = {
        (each.function.name, each.function.line): each.sites[0].calls
        for each in run.profiles
        if is_host(each.function) and each.function.library == SHAPES.as_uri() and each.sites
    }
    assert entries["closures.<anonymous closure>", line_of("the first closure")] == 21
    assert entries["closures.<anonymous closure>", line_of("the second closure")] == 34
    assert entries["tornOff.<tear-off>", line_of("int tornOff")] == 55
    assert "init:lazy" in {each.name for each in run.functions}


def test_every_isolate_group_is_read(run):
    sizes = Counter(function.group for function in run.functions)
    assert set(sizes) == set(run.vm.isolate_groups())
    # The VM's compiler starts from a snapshot, whose names a core leaves to the file.
    assert any(each.library.startswith("package:front_end/") for each in run.functions)
    (guest,) = (
        each
        for each in run.profiles
        if each.function.name == "classify" and each.function.group.name == SHAPES.as_uri()
    )
    assert sorted(guest.edges) == [0, 24, 53, 77]


def test_deopts_equal_the_trace(run):
    trace = run.trace
    here = rf"'{re.escape(SHAPES.as_uri())}_::_(\w+)'"
    counts = {name: int(n) for name, n in re.findall(rf"Deoptimizing {here} \(count (\d+)", trace)}
    reasons = defaultdict(set)
    for number, reason, name in re.findall(rf"\(reason (\d+) '(\w+)'\) .* {here}", trace):
        assert list(run.vm.deopt_reasons)[int(number)] == reason
        reasons[name].add(reason)
    assert counts["add"] == 2 and reasons["pick"] == {"CheckArrayBound"}
    ours = {each.function.name: each for each in run.vm.deopts("shapes.dart")}
    assert {name: each.function.deoptimizations for name, each in ours.items()} == counts
    for name, history in ours.items():
        kept = {reason for reason in reasons[name] if run.vm.deopt_reasons[reason]}
        assert {trap.reason for trap in history.traps} == kept
    (trap,) = ours["add"].traps
    (site,) = own(run.profiles, "add").sites
    assert trap == (site.deopt_id, line_of("// overflows"), "dyn:+", "BinarySmiOp")


def test_disassembly_finds_every_counter_that_counted(run):
    listings = [each for each in run.vm.disassemble("shapes.dart") if is_host(each.function)]
    profiles = {each.function: each for each in run.profiles}
    unoptimized = [each for each in listings if not each.is_optimized]
    assert len(unoptimized) > 25
    for listing in unoptimized:
        profile = profiles[listing.function]
        counters = dict(each.counter for each in listing.instructions if each.counter)
        assert [counters.get(edge, 0) for edge in range(len(profile.edges))] == profile.edges
        assert [counters.get(edge) for edge in range(len(profile.edges))] == profile.blocks
        adding = [
            each for each in listing.instructions if INCREMENT.fullmatch(str(each.instruction))
        ]
        assert adding == [each for each in listing.instructions if each.counter]
        calls = [each for each in listing.instructions if each.call]
        assert all(each.instruction.mnemonic == "call" for each in calls)
        assert {each.call.deopt_id for each in calls} == {site.deopt_id for site in profile.sites}
    assert [each.is_optimized for each in listings if each.function.name == "steady"] == [0, 1]


def test_deopt_ids_equal_the_compilers(sdk, tmp_path):
    flags = [*EXACT, "--print-flow-graph", "--print-flow-graph-filter=_::_add"]
    with running_dart([sdk / "bin" / "dartvm", *flags, SHAPES], tmp_path) as dart:
        printed = set(re.findall(r"InstanceCall:(\d+)\( dyn:\+", dart.errors()))
        with sa.attach(dart.pid) as vm:
            (history,) = vm.deopts("add (shapes.dart)")
    assert {str(trap.deopt_id) for trap in history.traps} == printed
