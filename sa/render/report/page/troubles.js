// What is wrong: the summary, a crash, hangs and findings.

function summary() {
  const line = (tone, section, label, ...text) =>
    h("div.symptom", h("a", { href: `#${section}` }, badge(tone, label)), h("div", text));
  const lines = report.summary.map(({ section, label, message, severe, next }) =>
    line(severe ? "danger" : "warning", section, label, prose(message), next && nextCommand(next)),
  );
  const isSound = !lines.length && report.complete;
  if (!lines.length) {
    const text = isSound
      ? "No crash, hang or lack of memory was found, and nothing costly in the program's own code."
      : "Nothing wrong was found in what could be read.";
    lines.push(line(isSound ? "good" : "quiet", "findings", "nothing found", text));
  }
  if (!report.complete) {
    const notes = h("a.link", { href: "#notes" }, plural(report.warnings.length, "note"));
    lines.push(line("quiet", "notes", "partial", "This report is incomplete; see ", notes, "."));
  }
  const isSevere = report.summary.some(({ severe }) => severe);
  return h(`div.card.summary.${isSevere ? "danger" : isSound ? "good" : "warning"}`, lines);
}

const nextCommand = (command) => note("Next: ", h("code.command", command));

function crashSummary({ cause, facts, thread, frames, locks, ...rest }) {
  const { registers, compiling, events, next } = rest;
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
      nextCommand(next),
    ),
    compiling && compilingPart(),
    thread && disclosure([h("b", "Thread"), thread], () => stack(frames, locks), true),
    registers.length > 0 && disclosure(h("b", "Registers"), registerPart),
    events.length > 0 && disclosure(h("b", "Last events"), () => plainTable(eventColumns, events)),
  );
}

function hangs() {
  const card = ({ kind, message, evidence, threads }) =>
    h(
      "div.card.flush.list.danger",
      h(
        "div.lead",
        h("div.title", badge("danger", words(kind)), h("b", message)),
        h(
          "ul",
          someOf(evidence, 12, (fact) => h("li", prose(fact))),
        ),
      ),
      threads.map(threadGroup),
    );
  return report.diagnoses?.length > 0 && someOf(report.diagnoses, 8, card);
}

/** Samples rank the JDK's findings with the others. Without them, those are folded away. */
function findingList() {
  const { findings, dormant } = report;
  const isSampled = findings.some(({ share }) => share != null);
  const isMain = ({ jdk }, index) => (isSampled ? index < findings.length - dormant : !jdk);
  const [main, rest] = [findings.filter(isMain), findings.filter((...each) => !isMain(...each))];
  const [nothing, others] = isSampled
    ? ["Nothing was found that costs time now.", "that cost little or nothing now"]
    : ["Nothing holds the JIT back in the program's own classes.", "in the JDK's own classes"];
  const title = `${plural(rest.length, "finding")} ${others}`;
  return [
    someOf(main, 8, findingCard),
    !main.length &&
      (isWhole("findings") ? h("p.card.good", nothing) : note("None in what could be read.")),
    rest.length > 0 &&
      h(
        "div.aside",
        disclosure(title, () => someOf(rest, 3, findingCard)),
      ),
  ];
}

function findingCard({ kind, method, file, line, message, evidence, advice, share }) {
  return h(
    "article.card.finding",
    h(
      "div.title",
      share != null && h("b", percent(share)),
      badge("warning", words(kind)),
      method == null ? h("b", "The whole VM") : methodLink(methods[method]),
      line != null && h("span.faint", file ? `${file}:${line}` : `line ${line}`),
    ),
    h("p", message),
    h(
      "ul",
      evidence.map((fact) => h("li", fact)),
    ),
    h("p", h("b", "Try: "), prose(advice)),
  );
}

function processorTime({ samples, seconds, remarks, flame }) {
  if (!samples) return note(`No thread was found running in ${seconds.toFixed(1)} s.`);
  return [remarks.map((text) => note(text)), flameGraph(flame)];
}
