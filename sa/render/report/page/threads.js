// Stacks, and the list of threads, in which those with the same stack share a row.

const SHOWN_NAMES = 3;
const STATE_KINDS = { RUNNABLE: "good", BLOCKED: "danger" };

function stack(frameIds) {
  if (!frameIds.length) return note("No Java frames.");
  return h(
    "div.stack",
    someOf(frameIds, 40, (id) => drawFrame(report.frames[id])),
  );
}

function drawFrame({ text, method, kind, tier, locks }) {
  return h(
    "div.frame",
    method == null ? text : h("a", { href: `#method-${method}` }, text),
    kind === "inlined" ? badge("quiet", "inlined") : tier > 0 && tierBadge(tier),
    locks.map((lock) => h("div.lock", lock)),
  );
}

function listed(names, shown) {
  const more = names.length > shown ? ` and ${number(names.length - shown)} more` : "";
  return names.slice(0, shown).join(", ") + more;
}

function threadGroup({ names, state, detail, blockedBy, frames, problem }) {
  const summary = [
    h("span.state", badge(STATE_KINDS[state] ?? "quiet", words(state ?? "unknown").toLowerCase())),
    names.length > 1 && h("b", `${number(names.length)} ×`),
    h("span.names", listed(names, SHOWN_NAMES)),
    blockedBy.length > 0 && h("span.held", `waits for ${listed(blockedBy, SHOWN_NAMES)}`),
    frames.length > 0 && h("code.faint.top", report.frames[frames[0]].text),
  ];
  return disclosure(summary, () => [
    names.length > SHOWN_NAMES && note(listed(names, 200)),
    detail && note(sentence(detail), "."),
    stack(frames),
    problem && h("p.missing", `Frames are missing: ${problem}`),
  ]);
}

function threadList() {
  const urgency = ({ state, frames }) => (frames.length ? 1 + (state in STATE_KINDS) : 0);
  const groups = [...report.threads].sort((a, b) => urgency(b) - urgency(a));
  const list = h("div.card.flush.list");
  const draw = (matches) => {
    const found = groups.flatMap((group) => {
      const frames = group.frames.map((id) => report.frames[id].text);
      const isWhole = matches([group.state, words(group.state ?? ""), ...frames].join("\n"));
      const names = isWhole ? group.names : group.names.filter(matches);
      return names.length ? [{ ...group, names }] : [];
    });
    fill(list, found.length ? someOf(found, FIRST_ROWS, threadGroup) : note("No threads match."));
  };
  draw(() => true);
  return [h("div.controls", searchBox("Search names, states and frames", draw)), list];
}
