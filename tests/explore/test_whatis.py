import re

import pytest

import sa
from sa.oops.method import Method
from sa.oops.objects import read_value, static_value
from tests.classfile.javap import javap
from tests.harness import vms
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.hangs import wait_until
from tests.harness.java import compiled, running

FLAGS = ("-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,Finalizers::main")


@pytest.fixture(scope="module")
def program(jdk, scratch):
    """Its thread dump, and a core."""
    with running(jdk, "Finalizers", folder=scratch(), flags=FLAGS) as java:
        with sa.attach(java.pid) as vm:  # the VM fills the queue in the background
            wait_until(lambda: vm.pending_finalizers().get("Finalizers$Waiting") == 5)
        return java.jcmd("Thread.print"), java.kernel_core()


@pytest.fixture
def vm(program):
    with sa.open_core(program[1]) as vm:
        yield vm


def test_what_a_thread_dump_names(program, vm):
    dump = program[0]
    thread, stack = re.search(r'"main" .*(tid=\w+) .*(\[0x\w+\])', dump).groups()
    lock, lock_class = re.search(r"locked (<0x\w+>) \(a ([\w.$]+)\)", dump).groups()
    assert [(it.kind, it.description) for it in vm.whatis_each([thread, stack, lock])] == [
        ("thread", 'thread "main"'),
        ("stack", 'stack of thread "main"'),
        ("object", f"object of {lock_class}"),
    ]
    uses = {area.use for area in vm.memory_map()}
    assert {"Java heap", "code cache", 'stack of thread "main"'} <= uses


def test_code_and_its_scopes(vm):
    code = vm.nmethods("Finalizers.outer")[0]
    places = vm.whatis_each(range(code.code_begin, code.code_begin + code.code_size, 8))
    assert {(it.kind, it.start) for it in places} == {("nmethod", code.code_begin)}
    chains = {tuple((it.method.name, it.line) for it in place.scopes) for place in places}
    assert (("inner", 20), ("outer", 22)) in {chain[-2:] for chain in chains}
    stub = vm.whatis(vm.static("StubRoutines::_call_stub_return_address"))
    blobs = {blob.name: blob for blob in vm.code_blobs()}
    assert vm.whatis(blobs["Interpreter"].code_begin + 4096).kind == "interpreter"
    assert stub.kind == "stub" and "call_stub" in stub.description


def test_metadata_and_native_symbols(vm):
    method = Method(vm, vm.methods("Finalizers.outer")[0].address)
    expected = {
        method.address + 8: "Method of Finalizers.outer(I)I +0x8",
        method.data.address: "MethodData of Finalizers.outer(I)I",
        method.const.code_address + 1: "bytecode 1 (line 22) of Finalizers.outer(I)I",
        method.holder.address: "InstanceKlass of Finalizers",
        method.constants.address + 128: "ConstantPool of Finalizers +0x80",
        method.holder.symbol.address: 'Symbol "Finalizers"',
        "JVM_GC+4": "JVM_GC in libjvm.so +0x4",
        "Universe::_collectedHeap": "Universe::_collectedHeap in libjvm.so",
        0: "null",
        16: "not mapped",
    }
    assert [str(place) for place in vm.whatis_each(expected)] == list(expected.values())
    assert "Heap" in vm.whatis(vm.static("Universe::_collectedHeap")).description


def test_a_value_is_found_inside_its_array(program, vm):
    array = static_value(vm.classes("Finalizers")[0].klass, "KEPT")
    element = array.address + array.klass.header_size + 8 * 50
    (place,) = [it for it in vm.find_word("0x1122334455667788") if it.address == element]
    assert (place.description, place.start) == ("object of [J", array.address)
    assert {it.start for it in vm.whatis_each(range(element, element + 80, 8))} == {array.address}
    assert vm.objects_between(array.address, element) == [array]
    assert [word.value for word in vm.words(element - 8, 3)] == [0, 0x1122334455667788, 0]
    rows = sa_json("finalizers", program[1])["classes"]
    assert {"name": "Finalizers$Waiting", "instances": 5} in rows


@pytest.mark.parametrize("release, gc", [(8, "Parallel"), (25, "Z")])
def test_a_long_finalizer_queue_is_read_after_the_pause(release, gc, tmp_path, monkeypatch):
    def noted(source, *slot):
        were_held.append(vm.target.is_paused)
        return read_value(source, *slot)

    were_held, flags = [], [f"-XX:+Use{gc}GC"]
    with (
        running(vms.jdk(release), "Finalizers", folder=tmp_path, flags=flags) as java,
        sa.attach(java.pid) as vm,
    ):
        wait_until(lambda: vm.pending_finalizers().get("Finalizers$Waiting") == 5)
        monkeypatch.setattr("sa.explore.finalizers.read_value", noted)
        monkeypatch.setattr("sa.explore.finalizers.values_worth_a_copy", lambda vm: 4)
        assert vm.pending_finalizers()["Finalizers$Waiting"] == 5
    assert len(were_held) >= 5 and not any(were_held)


@pytest.fixture(scope="module")
def live(scratch):
    with running(vms.jdk(vms.RELEASES[-1]), "Attributes", folder=scratch()) as java:
        yield java


def test_addresses_as_people_paste_them(live):
    with sa.attach(live.pid) as vm:
        at = vm.libjvm.exports["JVM_GC"]
        offset, padded = at - vm.libjvm.base, f"{at:016x}"
        forms = [at, str(at), hex(at), f"{at:#X}", f"{at:x}", padded, f" '0x{padded}',\n"]
        forms += [f"<0x{padded}>", f"pc=0x{padded},", f"RIP={padded}", f"\u200b{at:#x}L"]
        forms += [f"{padded[:8]}`{padded[8:]}", f"{at:#_x}", f"{at - 16:#x} + 0x10", f"{at:#x}:"]
        forms += [f"V  [libjvm.so+{offset:#x}]  JVM_GC+0x0", f"(void *) {at:#x} <JVM_GC>", "JVM_GC"]
        forms += [f"J 12 c2 A.b()V (5 bytes) @ 0x{padded} [{at - 32:#x}+0x0000000000000020]"]
        assert {form: vm.address(form) for form in forms} == dict.fromkeys(forms, at)
    for nonsense in ("no_such_symbol", "", "0x" + "f" * 17, "0xzz"):
        assert "is no address" in refusal("whatis", live.pid, nonsense)


def test_the_verbs(live):
    (place,) = sa_json("whatis", live.pid, "JVM_GC")["places"]
    assert (place["kind"], place["offset"]) == ("native", 0)
    assert len(sa_json("mem", live.pid, "JVM_GC", "--code", "-n", 3)["instructions"]) == 3
    assert "Heap" in run_sa("mem", live.pid, "Universe::_collectedHeap", "-n", 1).stdout
    assert "not mapped" in refusal("mem", live.pid, "0x10")
    assert "limit" in refusal("mem", live.pid, "JVM_GC", "-n", 1 << 40)
    assert "Interpreter" in run_sa("pmap", live.pid, "--blobs").stdout
    ours = sa_json("pmap", live.pid)["mappings"]
    with open(f"/proc/{live.pid}/maps") as maps:
        theirs = [int(line.partition("-")[0], 16) for line in maps if "libjvm.so" in line]
    assert [row["start"] for row in ours if row["path"].endswith("libjvm.so")] == theirs


def test_bytecodes_agree_with_javap(live):
    listing = javap(live.jdk, "-c", "-cp", compiled("Attributes"), "Attributes")
    body = re.search(r"(?s) work\(.*?Exception table", listing)[0]
    theirs = [(int(bci), name) for bci, name in re.findall(r"(?m)^ +(\d+): ([a-z]\w*)", body)]
    (method,) = sa_json("bytecodes", live.pid, "Attributes.work")["methods"]
    ours = [(it["bci"], it["name"].replace("wide", "iinc_w")) for it in method["bytecodes"]]
    assert ours == theirs and method["handlers"][0]["class"] == "java.io.IOException"
    text = run_sa("bytecodes", live.pid, "Attributes.*").stdout
    for operand in ("Attributes.b:B", "iinc 4, 1000", "100: ", '"length"', "[[I, 2", "getAsInt("):
        assert operand in text


def test_types(live):
    with sa.attach(live.pid) as vm:
        const = Method(vm, vm.methods("Attributes.work")[0].address).const.address
    (entry,) = sa_json("types", live.pid, "ConstMethod*", "--at", hex(const))["types"]
    assert {it["name"]: it["value"] for it in entry["fields"]}["_size_of_parameters"] == 3
    assert sa_json("types", live.pid, "::LOADED")["constants"]["InstanceKlass::loaded"] == 1
    assert "Method : Metadata" in run_sa("types", live.pid).stdout
    assert "ConstMethod" in refusal("types", live.pid, "ConstMetod")
