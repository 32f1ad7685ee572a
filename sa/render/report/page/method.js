// Methods: their names as links, their table, and the panel that shows one of them.

const TIERS = ["interpreted", "C1", "C1, counting", "C1, profiling", "optimized"];

const tierBadge = (tier) =>
  h(`span.badge.tier.tier${Number(tier)}`, { title: TIERS[tier] }, `tier ${tier}`);

/** The package is faint, so that the eye finds the class and the name. */
function methodName({ holder, name, parameters, loader }) {
  const start = holder.lastIndexOf(".") + 1;
  return [
    h("span.faint", holder.slice(0, start)),
    h("wbr"),
    `${holder.slice(start)}.`,
    h("b", name),
    h("wbr"),
    h("span.faint", parameters, loader),
  ];
}

const methodLink = (method) => h("a.method", { href: addressOf(method) }, methodName(method));
const decompiles = (method) => report.deopts[method.id]?.decompiles ?? (isWhole("deopts") ? 0 : null);
const calls = (method) => number(method.calls, method.bounds & 1);
const loops = (method) => number(method.loops, method.bounds & 1);
const throwouts = (method) => number(method.throwouts, method.bounds & 2);

function methodTable() {
  const hasFindings = (method) => findingsOf.has(method.id);
  const hasGraph = (method) => method.id in report.graphs;
  const named = (method) => [
    methodLink(method),
    hasFindings(method) && badge("warning", "finding"),
    hasGraph(method) && badge("quiet", "graph"),
  ];
  const counter = (title, key, text, hint) => {
    const cell = (method) => h(key(method) ? "span" : "span.faint", text(method));
    return { title, key, cell, hint, numeric: true };
  };
  return searchableTable({
    what: "methods",
    rows: countedMethods,
    textOf: (method) => method.label,
    columns: [
      { title: "Method", key: (method) => method.label, cell: named },
      counter("Calls", (method) => method.calls, calls),
      counter("Loops", (method) => method.loops, loops, "Backedges taken"),
      counter("Throws", (method) => method.throwouts, throwouts, "Exits by an exception"),
      counter(
        "Deopts",
        decompiles,
        (method) => number(decompiles(method)),
        "How often its optimized code was discarded",
      ),
      counter(
        "Code",
        ({ codeSize }) => codeSize,
        ({ codeSize }) => (codeSize ? size(codeSize) : codeSize === 0 ? "–" : "?"),
      ),
      counter(
        "Tier",
        (method) => method.tier,
        (method) => tierBadge(method.tier),
      ),
    ],
    filters: [
      ["All", () => true],
      ["Compiled", (method) => method.tier > 0],
      ["Trapped", (method) => method.id in report.deopts],
      ["With a graph", hasGraph],
    ],
  });
}

function methodPanel(method, close) {
  const findings = findingsOf.get(method.id) ?? [];
  const [graph, history] = [report.graphs[method.id], report.deopts[method.id]];
  const part = (title, content) => content && h("section", h("h3", title), content);
  const counts = `${calls(method)} calls · ${loops(method)} loops · ${throwouts(method)} throws`;
  const status =
    method.tier == null ? "Its counts are not in this report." : [tierBadge(method.tier), " ", counts];
  return [
    panelHeader(methodName(method), status, close),
    h(
      "div.panel",
      { tabindex: -1 },
      findings.map(findingCard),
      part("Control flow", controlFlow(method, graph, marksOf(findings, history))),
      part("Type profiles", graph?.typeProfiles.length > 0 && typeProfiles(graph.typeProfiles)),
      part("Compiled code and inlining", missing("nmethods") ?? compiledCode(method)),
      part("Deoptimization history", missing("deopts") ?? deoptHistory(history)),
    ),
  ];
}

const panelHeader = (title, status, close) =>
  h(
    "header",
    h("div", h("h2.method", title), note(status)),
    h("button", { onclick: close, "aria-label": "Close" }, "✕"),
  );

const unknownMethodPanel = (name, close) => [
  panelHeader(name, "This report has no such method.", close),
  h("div.panel", { tabindex: -1 }),
];

function marksOf(findings, history) {
  return new Map([
    ...findings.map(({ bci, kind }) => [bci, words(kind)]),
    ...(history?.traps ?? []).map(({ bci, reason }) => [bci, `trap: ${reason.split(" ")[0]}`]),
  ]);
}

function controlFlow(method, graph, marks) {
  if (graph?.blocks) return flowGraph(graph, marks);
  if (graph) return note(`Its ${number(graph.size)} blocks are too many to draw.`);
  const pattern = `${method.holder}.${method.name}`;
  const how = ["To add one, give sa report the pattern ", h("code", pattern), "."];
  const absent = note("Only notable methods with bytecode have a graph. ", how);
  return missing("notable") ?? [absent, mayLack("notable", "Some graphs")];
}

const PLACE_COLUMNS = [
  { title: "Line", numeric: true, cell: ({ line }) => line ?? "?" },
  { title: "Bci", numeric: true, cell: ({ bci }) => bci ?? "?" },
];

/** Where a VM counts failed checks, it keeps no total, and there are no shares. */
function typeProfiles(sites) {
  const seen = ({ receivers, other, failures, notes, count }) => {
    const line = (what, hits) =>
      h(
        "div.share.seen",
        h("span.hits", number(hits)),
        count > 0 && [meter(hits, count), h("span", percent(hits / count))],
        what,
      );
    return [
      receivers.map(([name, hits]) => line(h("code", name), hits)),
      other > 0 && line(h("i", "other classes"), other),
      failures > 0 && line(h("i", "failed"), failures),
      notes.map((text) => h("div.faint", text)),
    ];
  };
  const columns = [
    ...PLACE_COLUMNS,
    { title: "Bytecode", cell: ({ bytecode }) => h("code", bytecode) },
    { title: "Count", numeric: true, cell: ({ count }) => number(count) },
    { title: "Classes seen", cell: seen },
  ];
  return h("div.card.flush", plainTable(columns, sites));
}

function compiledCode(method) {
  const own = nmethods.filter((code) => code.method === method).sort((a, b) => b.id - a.id);
  const isHost = (code) =>
    code.state === "in_use" && code.inlined?.some(([, , id]) => id === method.id);
  const hosts = nmethods.filter(isHost).sort((a, b) => b.tier - a.tier);
  const host = (code) => h("div.line", tierBadge(code.tier), " ", methodLink(code.method));
  return h(
    "div.card.flush.list",
    own.length
      ? own.map((code, index) => compilation(code, index === 0))
      : note(withoutCode(method)),
    hosts.length > 0 &&
      disclosure(`Inlined into ${plural(hosts.length, "compilation")}`, () =>
        someOf(hosts, 20, host),
      ),
  );
}

function withoutCode({ tier }) {
  if (!isWhole("nmethods")) {
    return tier > 0
      ? "Its compiled code cannot be read."
      : "None is known, but some compiled code cannot be read.";
  }
  return tier > 0
    ? "Its code was discarded while this report was made."
    : "It has no compiled code of its own.";
}

function compilation(code, open) {
  const summary = [
    tierBadge(code.tier),
    h("b", compilationName(code)),
    code.state !== "in_use" && badge("quiet", words(code.state)),
    h("span.faint", `${size(code.codeSize)} of code, a frame of ${size(code.frameSize)}`),
  ];
  const tree = () => [
    inlineTree(code.inlined),
    code.inlined && code.mayLackCallees > 0 && note(prose(MAY_LACK_CALLEES)),
  ];
  return disclosure(summary, tree, open);
}

const MAY_LACK_CALLEES =
  "It may lack small callees: this VM records only those with a call, poll or trap, unless it " +
  "runs with `-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints`.";

const compilationName = ({ id, osrBci }) =>
  `compile id ${id}${osrBci == null ? "" : `, OSR at bci ${osrBci}`}`;

function inlineTree(inlined) {
  if (!inlined?.length)
    return note(
      inlined
        ? "Its debug information names no inlined method."
        : "Its inline tree cannot be read.",
    );
  const callee = ([depth, bci, id]) =>
    h(
      "div.callee",
      { style: { "--depth": depth - 1 } },
      h("span.faint", `@${bci} `),
      methodLink(methods[id]),
    );
  return h("div.tree", someOf(inlined, 40, callee));
}

function deoptHistory(history) {
  if (!history) {
    return isWhole("deopts")
      ? note("It has never trapped, nor lost optimized code.")
      : note("None is known, but some histories cannot be read.");
  }
  const { decompiles, uncounted, counts, traps, events } = history;
  const trapColumns = [
    ...PLACE_COLUMNS,
    { title: "Reason", cell: ({ reason }) => h("code", reason) },
    { title: "Meaning", cell: ({ meaning }) => meaning },
    {
      title: "Recompiled",
      cell: ({ recompiled }) => ({ true: "yes", false: "no" })[recompiled] ?? "?",
    },
  ];
  const eventColumns = [
    TIME_COLUMN,
    { title: "Event, among the VM's last", cell: ({ text }) => text },
  ];
  return [
    note(
      `Its optimized code was discarded ${plural(decompiles, "time")}. `,
      uncounted > 0 && `At least ${plural(uncounted, "discard")} went uncounted by the VM. `,
      counts.length > 0 && `Traps: ${counts.join(", ")}.`,
    ),
    traps.length > 0 && h("div.card.flush", plainTable(trapColumns, traps)),
    events.length > 0 && h("div.card.flush", plainTable(eventColumns, events)),
  ];
}

const TIME_COLUMN = { title: "Uptime", numeric: true, cell: ({ time }) => `${time.toFixed(3)} s` };
