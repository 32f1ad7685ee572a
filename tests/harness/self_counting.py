"""Generated programs whose methods count their own calls and loops, and flags to run them with."""

import random
import subprocess
import zipfile
from typing import NamedTuple

from tests.harness import vms
from tests.harness.java import SMALL, compiled

HOLDERS, METHODS, OPS, DRIVERS = 4, 36, 5, 6
TIER_FLAGS = [
    *[()] * 5,
    ("-XX:TieredStopAtLevel=1",),
    ("-XX:TieredStopAtLevel=2",),
    ("-XX:TieredStopAtLevel=3",),
    ("-XX:-TieredCompilation",),
    ("-XX:Tier3DelayOn=0", "-XX:Tier3DelayOff=0"),  # tier 2 whenever C2 has anything queued
    ("-XX:PerMethodTrapLimit=0", "-XX:PerBytecodeTrapLimit=0"),  # C2 compiles what never ran
    ("-XX:PerMethodRecompilationCutoff=1",),  # C2 gives methods up to tier 1
    ("-XX:+NeverActAsServerClassMachine",),
]
FLUSHING = (
    "-XX:ReservedCodeCacheSize=3m",
    "-XX:InitialCodeCacheSize=2500k",
    "-XX:StartAggressiveSweepingAt=100",
    "-XX:NmethodSweepActivity=2000",
)
MANIFEST = "Premain-Class: {}\nCan-Retransform-Classes: true\n"
FRAME = """
import java.lang.instrument.Instrumentation;
import java.lang.invoke.*;
import java.net.*;

public class SelfCounting {
    static Instrumentation agent;

    public static void premain(String options, Instrumentation given) { agent = given; }

    static void retransform(Class<?> holder) throws Exception {
        if (agent != null) agent.retransformClasses(holder);
    }

    /** Hot code of a class that is unloaded afterwards. */
    static void runScript() throws Exception {
        URL jar = SelfCounting.class.getProtectionDomain().getCodeSource().getLocation();
        URL[] path = { new URL("jar:" + jar + "!/scripts/") };
        try (URLClassLoader loader = new URLClassLoader(path)) {
            ((Runnable) loader.loadClass("Script").getConstructor().newInstance()).run();
        }
    }

    static void collect() throws Exception {
        for (int i = 0; i < 4; i++) { System.gc(); Thread.sleep(5); }
    }

    public static void main(String[] args) throws Throwable {
        boolean isTraining = args.length > 0;
        Quiet quiet = new Quiet();
        for (int i = 0; i < 90; i++) Tally.sink += Quiet.plain(i) + quiet.apply(i) + quiet.get();
        %(steps)s
        for (int i = 0; i < 13; i++) Tally.sink += Quiet.plain(i) + quiet.apply(i) + quiet.get();
        for (java.lang.reflect.Field each : Tally.class.getFields())
            System.out.println("TALLY " + each.getName() + " " + each.getInt(null));
        System.out.println("READY");
        if (!isTraining) Thread.sleep(Long.MAX_VALUE);
    }

    /** Only `main` calls these, and never often enough to have them compiled. */
    static class Quiet {
        int value;
        static int plain(int x) { return x + 1; }
        int apply(int x) { return x * 3 + value; }
        int get() { return value; }
    }

    public static class Tally { public static int sink, phase, %(tallies)s; }

    public static class Box {
        public static final Box ONE = new Box();
        int value;
        public int get() { return value; }
        public void set(int given) { value = given; }
    }

    public interface Op { int apply(int x); }

    public static class Ops {
        public static final Op[] ALL = { %(ops)s };
        public static final Op LAST = ALL[ALL.length - 1];
        public static final MutableCallSite SITE = new MutableCallSite(target(0));
        public static final MethodHandle CURRENT = SITE.dynamicInvoker();

        public static int through(Op op, int x) { Tally.Ops_through++; return op.apply(x); }

        static MethodHandle target(int number) {
            MethodType type = MethodType.methodType(int.class, int.class);
            try { return MethodHandles.lookup().findStatic(Targets.class, "t" + number, type); }
            catch (ReflectiveOperationException e) { throw new AssertionError(e); }
        }
    }
    %(classes)s
}
"""
SCRIPT = """
public class Script implements Runnable {
    public void run() { for (int i = 0; i < 20000; i++) SelfCounting.Tally.sink += step(i); }
    static int step(int x) { return SelfCounting.Library.helper(x) + 1; }
}
"""


class Program(NamedTuple):
    jar: object
    has_loops: set  # the tallies, as Class_method, that have a twin named loops_Class_method


class _Writer:
    """A method too small to hold a counter is counted by its callers."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.tallies = ["Box_get", "Box_set", "Ops_through"]
        self.has_loops = set()
        self.members = {}
        kinds = ["tiny", "tiny", "small", "small", "small", "medium", "loop", "large"]
        self.kinds = [self.random.choice(kinds) for _ in range(METHODS)]

    def source(self):
        for number, kind in enumerate(self.kinds):
            self._method(number, kind)
        for number in range(OPS):
            self._add(f"Op{number} implements Op", "apply", f"return x + {number};", "")
            self._add("Targets", f"t{number}", f"return x + {number};")
        self._add("Library", "helper", "return x ^ 5;")
        for number in range(DRIVERS):
            body = f"for (int n = x; n > 0; n--) {{ x = n; {self._calls(-1, 3)} }} return x;"
            self._add(f"Driver{number}", "drive", body)
        classes = [
            f"public static class {name} {{ {body} }}" for name, body in self.members.items()
        ]
        return FRAME % {
            "steps": "\n".join(self._step() for _ in range(22)),
            "tallies": ", ".join(self.tallies),
            "ops": ", ".join(f"new Op{number}()" for number in range(OPS)),
            "classes": "\n".join(classes),
        }

    def _add(self, holder, name, body, modifier="static", counts_itself=True):
        tally = f"{holder.split()[0]}_{name}"
        self.tallies.append(tally)
        if not counts_itself:
            method = f"public static int {name}(int x) {{ {body} }}\n"
        else:
            if "invokeExact" in body:
                body = f"try {{ {body} }} catch (Throwable e) {{ throw new AssertionError(e); }}"
            method = f"public {modifier} int {name}(int x) {{ Tally.{tally}++; {body} }}\n"
        self.members[holder] = self.members.get(holder, "") + method

    def _method(self, number, kind):
        holder, name = f"Holder{number % HOLDERS}", f"m{number}"
        if kind == "tiny":
            body = self.random.choice(["return x + 1;", "return 7;"])
            return self._add(holder, name, body, counts_itself=False)
        body = self._calls(number, self.random.randint(0, 1) if kind == "small" else 2)
        if kind == "loop":
            self.has_loops.add(f"{holder}_{name}")
            self.tallies.append(loops := f"loops_{holder}_{name}")
            rounds, count = self.random.choice([1, 3, 20]), f"Tally.{loops}++;"
            if number % 3:
                body += f"for (int i = 0; i < {rounds}; i++) {count}"
            else:
                body += f"int i = 0; do {{ if (i > 0) {count} }} while (i++ < {rounds});"
        if kind == "large":
            body += "x = x * 31 + Tally.sink;" * 45
        return self._add(holder, name, f"{body} return x;")

    def _calls(self, caller, count):
        return " ".join(self._guarded(self._call(caller)) for _ in range(count))

    def _call(self, caller):
        choice = self.random.random()
        if choice < 0.65 and caller < METHODS - 1:
            number = self.random.randrange(caller + 1, METHODS)
            holder, name = f"Holder{number % HOLDERS}", f"m{number}"
            count = f"Tally.{holder}_{name}++;" * (self.kinds[number] == "tiny")
            return f"{count} x += {holder}.{name}(x);"
        return self.random.choice(
            [
                "Tally.Box_get++; x += Box.ONE.get();",
                "Tally.Box_set++; Box.ONE.set(x);",
                f"x += Ops.through(Ops.ALL[(x & 0xFF) % {self.random.randint(1, OPS - 1)}], x);",
                "x += Ops.through(Ops.LAST, x);",
                "x += Ops.ALL[Tally.phase].apply(x);",
                "x += (int) Ops.CURRENT.invokeExact(x);",
            ]
        )

    def _guarded(self, call):
        phase = self.random.randrange(OPS)
        guards = ["true", "true", f"Tally.phase == {phase}", "x % 1009 == 0", "x % 3 == 0"]
        return f"if ({self.random.choice(guards)}) {{ {call} }}"

    def _step(self):
        pick = self.random.randrange
        if self.random.random() < 0.55:
            rounds, other = (self.random.choice([3, 77, 300, 3000, 25000, 120000]) for _ in "ab")
            return f"Tally.sink += Driver{pick(DRIVERS)}.drive(isTraining ? {other} : {rounds});"
        return self.random.choice(
            [
                f"Tally.phase = isTraining ? {pick(OPS)} : {pick(OPS)};",
                f"Tally.phase = {pick(OPS)};",
                f"Ops.SITE.setTarget(Ops.target({pick(OPS)}));",
                f"retransform(Holder{pick(HOLDERS)}.class);",
                f"retransform(Driver{pick(DRIVERS)}.class);",
                "runScript(); collect();",
                "collect();",
            ]
        )


def build(seed, folder):
    """A jar that is its own agent. `Script` lies apart in it, for a loader of its own."""
    writer = _Writer(seed)
    folder.mkdir(parents=True)
    sources = {folder / "SelfCounting.java": writer.source(), folder / "Script.java": SCRIPT}
    for path, text in sources.items():
        path.write_text(text)
    javac = [vms.jdk(8).tool("javac"), "-J-XX:TieredStopAtLevel=1", "-d", folder, *sources]
    subprocess.run(javac, check=True)
    with zipfile.ZipFile(folder / "program.jar", "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", MANIFEST.format("SelfCounting"))
        for path in folder.glob("*.class"):
            jar.write(path, f"scripts/{path.name}" if path.stem == "Script" else path.name)
    return Program(folder / "program.jar", writer.has_loops)


def jar_of(program, folder):
    """A program of fixtures/programs, as an AOT cache needs it. It may be its own agent."""
    with zipfile.ZipFile(folder / f"{program}.jar", "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", MANIFEST.format(program))
        for path in compiled(program).iterdir():
            jar.write(path, path.name)
    return folder / f"{program}.jar"


def trained(jdk, jar, *arguments, flags=()):
    """The flags that run a jar with an AOT cache, which a training run makes now, once."""
    cache = jar.with_name(f"{jar.stem}-{jdk.release}.aot")
    modules = "--add-modules=java.instrument"  # which an agent would add, and so spoil the cache
    if not cache.exists():
        command = [jdk.tool("java"), *SMALL, *flags, modules, f"-XX:AOTCacheOutput={cache}"]
        subprocess.run([*command, "-cp", jar, *arguments], check=True, capture_output=True)
    return (modules, "-XX:AOTMode=on", f"-XX:AOTCache={cache}")
