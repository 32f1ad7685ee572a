// The sections of the page, in their order.

/** Why a part of the report could not be read; undefined if it could. */
const missing = (part) => report.missing[part] && h("p.missing", sentence(report.missing[part]));
/** Only then does something that it lacks not exist. */
const isWhole = (part) => !report.missing[part] && !report.partial.includes(part);
const mayLack = (part, what) =>
  report.partial.includes(part) && note(`${what} could not be read; the notes say why.`);
/** What `draw` makes of a part, and what is missing from that. */
const drawPart = (part, what, draw) => {
  const content = missing(part) ?? draw();
  return content && [mayLack(part, what), content];
};
const threadCount = () => sum(report.threads, (group) => group.members.length);

/** Each is [id, title, content]. One that has no content is left out. */
function sections() {
  const { crash, recording, leaks, histogram, info } = report;
  const memory = () => report.footprint && footprint(report.footprint);
  const code = [missing("code_heaps") ?? codeHeaps(), drawPart("nmethods", "Some code", codeMap)];
  const methodPart = () => [note(COUNTS_NOTE), methodTable()];
  const threadPart = () => [unchecked(), !report.hasAllLocks && note(LOCKS_NOTE), threadList()];
  return [
    ["crash", "Crash", crash && crashSummary(crash)],
    ["hangs", "Hangs", missing("diagnoses") ?? hangs()],
    ["findings", "Findings", drawPart("findings", "Some evidence", findingList)],
    ["cpu", "CPU", recording && processorTime(recording)],
    ["threads", "Threads", drawPart("threads", "Some stacks", threadPart)],
    ["footprint", "Footprint", drawPart("footprint", "Some memory", memory)],
    ["holders", "Holders", drawPart("leaks", "Some objects", () => leaks && holders(leaks))],
    ["heap", "Heap", drawPart("histogram", "Some objects", () => heap(histogram))],
    ["methods", "Methods", drawPart("methods", "Some methods", methodPart)],
    ["code", "Code cache", code],
    ["vm", "VM", [missing("info") ?? vmFacts(info), missing("properties") ?? properties()]],
    ["notes", "Notes", report.warnings.length > 0 && notes()],
  ];
}

const COUNTS_NOTE =
  "Hottest first. ≥ marks a lower bound: code at tiers 1 and 4 counts nothing, and only the " +
  "interpreter counts throws.";

const LOCKS_NOTE =
  "The heap was not read whole, so a thread may own more java.util.concurrent locks than it shows: " +
  "those for which no other thread waits.";

function masthead() {
  const { info, histogram, codeHeaps, footprint: memory } = report;
  const source = report.live ? `live process ${report.target}` : `core file ${report.target}`;
  const facts = [
    info && `JDK ${info.version}`,
    info?.gc,
    info?.arch,
    source,
    `written ${report.time}`,
  ];
  const findings = report.findings?.length - report.dormant;
  const figure = (id, label, value) =>
    h("a.card.figure", { href: `#${id}` }, h("b", value ?? "–"), h("span", label));
  return h(
    "header.masthead",
    h("h1", programName()),
    note(facts.filter(Boolean).join(" · ")),
    summary(),
    h(
      "div.figures",
      figure("findings", findings === 1 ? "finding" : "findings", report.findings && number(findings)),
      figure("methods", "methods", report.missing.methods ? null : number(countedMethods.length)),
      figure("code", "code cache used", codeHeaps && size(sum(codeHeaps, (each) => each.used))),
      figure("threads", "threads", report.threads && number(threadCount())),
      figure("heap", "heap used", histogram && size(histogram.used)),
      memory && figure("footprint", memory.isEstimate ? "resident, about" : "resident", size(memory.resident)),
    ),
  );
}

const programName = () => report.info?.main?.split("/").at(-1) || "Java VM";

const notes = () =>
  h(
    "div.card",
    someOf(report.warnings, 10, (text) => h("p", prose(sentence(text)))),
  );

const unchecked = () =>
  [...groupBy(Object.entries(report.unchecked), ([, why]) => why)].map(([why, kinds]) =>
    note(`Hangs that were not looked for: ${kinds.map(([kind]) => words(kind)).join(", ")}; ${why}.`),
  );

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

const codeMap = () =>
  nmethods.length ? treemap() : isWhole("nmethods") && note("This VM has compiled nothing.");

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
