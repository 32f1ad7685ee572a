// The sections of the page, in their order.

/** Why a part of the report could not be read; undefined if it could. */
const missing = (part) => report.missing[part] && h("p.missing", sentence(report.missing[part]));
const threadCount = () => sum(report.threads, (group) => group.names.length);

/** Each is [id, title, content]. One that has no content is left out. */
const sections = () => [
  ["crash", "Crash", report.crash && crashSummary(report.crash)],
  ["deadlocks", "Deadlocks", report.deadlocks.length > 0 && report.deadlocks.map(deadlock)],
  ["findings", "Findings", missing("findings") ?? findingList()],
  ["methods", "Methods", missing("methods") ?? [note(COUNTS_NOTE), methodTable()]],
  ["code", "Code cache", [missing("code_heaps") ?? codeHeaps(), missing("nmethods") ?? codeMap()]],
  ["threads", "Threads", missing("threads") ?? threadList()],
  ["heap", "Heap", missing("histogram") ?? heap(report.histogram)],
  ["vm", "VM", [missing("info") ?? vmFacts(report.info), missing("properties") ?? properties()]],
];

const COUNTS_NOTE =
  "Hottest first. ≥ marks a lower bound: code at tiers 1 and 4 counts nothing, and only the " +
  "interpreter counts throws.";

function masthead() {
  const { info, histogram, codeHeaps } = report;
  const source = report.live ? `live process ${report.target}` : `core file ${report.target}`;
  const facts = [
    info && `JDK ${info.version}`,
    info?.gc,
    info?.arch,
    source,
    `written ${report.time}`,
  ];
  const figure = (id, label, value) =>
    h("a.card.figure", { href: `#${id}` }, h("b", value ?? "–"), h("span", label));
  return h(
    "header.masthead",
    h("h1", programName()),
    note(facts.filter(Boolean).join(" · ")),
    h(
      "div.figures",
      figure(
        "findings",
        report.findings?.length === 1 ? "finding" : "findings",
        report.findings && number(report.findings.length),
      ),
      figure("methods", "methods", report.missing.methods ? null : number(countedMethods.length)),
      figure("code", "code cache used", codeHeaps && size(sum(codeHeaps, (each) => each.used))),
      figure("threads", "threads", report.threads && number(threadCount())),
      figure("heap", "heap used", histogram && size(histogram.used)),
    ),
    report.warnings.length > 0 && warnings(),
  );
}

const programName = () => report.info?.main?.split("/").at(-1) || "Java VM";

function warnings() {
  const title = report.complete ? "Notes" : "This report is incomplete";
  const list = () => someOf(report.warnings, 5, (text) => h("p", sentence(text)));
  return h("div.card.flush.list.warning", disclosure(h("b", title), list, true));
}

function crashSummary({ cause, facts, thread, frames, registers, compiling, events, next }) {
  const eventColumns = [
    TIME_COLUMN,
    { title: "Log", cell: ({ ring }) => ring },
    { title: "Event", cell: ({ text }) => h("code", text) },
  ];
  const registerPart = () => h("div.stack", registers.map((text) => h("div.frame", text)));
  const compilingPart = () => {
    const summary = [
      h("b", "Compiling"),
      methodLink(methods[compiling.method]),
      tierBadge(compiling.tier),
      h("span.faint", compilationName(compiling)),
    ];
    const { inlined } = compiling;
    const tree = () =>
      inlined.length ? inlineTree(inlined) : note("It has recorded no inlining.");
    return disclosure(summary, tree);
  };
  return h(
    "div.card.flush.list.danger",
    h(
      "div.lead",
      h("h3", cause),
      facts.map(([what, text]) => note(`${sentence(what)} `, h("code", text))),
      note("Next: ", h("code.command", next)),
    ),
    compiling && compilingPart(),
    thread && disclosure([h("b", "Thread"), thread], () => stack(frames), true),
    registers.length > 0 && disclosure(h("b", "Registers"), registerPart),
    events.length > 0 && disclosure(h("b", "Last events"), () => plainTable(eventColumns, events)),
  );
}

function deadlock(cycle) {
  const title = `${plural(cycle.length, "thread")} wait for each other's locks`;
  return h("div.card.flush.list.danger", h("div.lead", h("h3", title)), cycle.map(threadGroup));
}

function findingList() {
  const own = report.findings.filter((finding) => !finding.jdk);
  const jdk = report.findings.filter((finding) => finding.jdk);
  const title = `${plural(jdk.length, "finding")} in the JDK's own classes`;
  return [
    own.length
      ? someOf(own, 8, findingCard)
      : h("p.card.good", "Nothing holds the JIT back in the program's own classes."),
    jdk.length > 0 &&
      h(
        "div.aside",
        disclosure(title, () => someOf(jdk, 3, findingCard), !own.length),
      ),
  ];
}

function findingCard({ kind, method, file, line, message, evidence, advice }) {
  return h(
    "article.card.finding",
    h(
      "div.title",
      badge("warning", words(kind)),
      method == null ? h("b", "The whole VM") : methodLink(methods[method]),
      line != null && h("span.faint", file ? `${file}:${line}` : `line ${line}`),
    ),
    h("p", message),
    h(
      "ul",
      evidence.map((fact) => h("li", fact)),
    ),
    h("p", h("b", "Try: "), advice),
  );
}

function codeHeaps() {
  const card = ({ name, used, reserved, largest_free, full_count }) =>
    h(
      "div.card",
      h(
        "div.title",
        h("b", name.replace(/^CodeHeap '(.*)'$/, "$1")),
        full_count > 0 && badge("danger", `full ${plural(full_count, "time")}`),
      ),
      meter(used, reserved),
      note(`${size(used)} of ${size(reserved)}; largest free block ${size(largest_free)}`),
    );
  return h("div.heaps", report.codeHeaps.map(card));
}

const codeMap = () => (nmethods.length ? treemap() : note("This VM has compiled nothing."));

const PRIMITIVES = {
  B: "byte",
  C: "char",
  D: "double",
  F: "float",
  I: "int",
  J: "long",
  S: "short",
  Z: "boolean",
};

/** "[Ljava.lang.String;" gives "java.lang.String[]". */
const sourceName = (name) =>
  name.replace(
    /^(\[+)(?:L(.*);|(.))$/s,
    (_, depth, element, code) => (element ?? PRIMITIVES[code]) + "[]".repeat(depth.length),
  );

function heap(histogram) {
  if (!histogram) return note("The histogram was left out on request.");
  const rows = histogram.classes.map(([vmName, instances, bytes]) => ({
    name: sourceName(vmName),
    vmName,
    instances,
    bytes,
  }));
  const share = ({ bytes }) =>
    h("div.share", meter(bytes, histogram.bytes), h("span", percent(bytes / histogram.bytes)));
  const columns = [
    { title: "Class", key: (row) => row.name, cell: (row) => h("code", row.name) },
    {
      title: "Instances",
      numeric: true,
      key: (row) => row.instances,
      cell: (row) => number(row.instances),
    },
    { title: "Bytes", numeric: true, key: (row) => row.bytes, cell: (row) => number(row.bytes) },
    { title: "Share", numeric: true, cell: share },
  ];
  const textOf = (row) => `${row.name} ${row.vmName}`;
  return [
    note(
      `${size(histogram.used)} used, ${size(histogram.committed)} committed, `,
      `${size(histogram.max)} at most. ${plural(histogram.instances, "object")}, `,
      histogram.withGarbage ? "including those not yet collected." : "all of them reachable.",
    ),
    searchableTable({ what: "classes", rows, columns, textOf }),
  ];
}

function vmFacts(info) {
  const facts = {
    Build: info.build ?? info.version,
    Library: h("code", info.libjvm),
    Process: `${info.pid} on ${info.arch}`,
    Collector: `${info.gc}, with a heap of up to ${size(info.max_heap)}`,
    Command: h("code", info.command ?? "–"),
    Options: info.arguments?.map((option) => h("div", h("code", option))) ?? "?",
  };
  const pairs = Object.entries(facts).map(([name, value]) => [h("dt", name), h("dd", value)]);
  return h("dl.card", pairs);
}

function properties() {
  if (!report.secrets) {
    return note(
      "System properties, the program's arguments and the values of options are left out, because ",
      "they may hold passwords. ",
      h("code", "sa report --secrets"),
      " keeps them.",
    );
  }
  const columns = [
    { title: "System property", key: ([name]) => name, cell: ([name]) => h("code", name) },
    { title: "Value", cell: ([, value]) => h("code", value) },
  ];
  const rows = Object.entries(report.properties);
  return searchableTable({ what: "properties", rows, columns, textOf: (row) => row.join("=") });
}
