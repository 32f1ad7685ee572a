// Stacks, and the list of threads. Those with the same stack share a row, and each has its locks.

const SHOWN_NAMES = 3;
const STATE_KINDS = { RUNNABLE: "good", BLOCKED: "danger" };
const BELOW_THE_STACK = -1; // the depth of a lock that no frame holds

/** As jstack words it. */
function lockText([, wording, address]) {
  const [before, after] = report.lockWordings[wording];
  return before + (address && `0x${address.padStart(16, "0")}`) + after;
}

const drawLock = (lock) => h("div.lock", lockText(lock));

function stack(frameIds, locks = []) {
  const byDepth = groupBy(locks, ([depth]) => depth);
  const draw = (id, depth) => drawFrame(report.frames[id], byDepth.get(depth) ?? []);
  return h("div.stack", someOf(frameIds, 40, draw), byDepth.get(BELOW_THE_STACK)?.map(drawLock));
}

function drawFrame({ text, method, kind, tier }, locks) {
  return h(
    "div.frame",
    method == null ? text : h("a", { href: addressOf(methods[method]) }, text),
    kind === "inlined" ? badge("quiet", "inlined") : tier > 0 && tierBadge(tier),
    locks.map(drawLock),
  );
}

function listed(names) {
  const more = names.length > SHOWN_NAMES ? ` and ${number(names.length - SHOWN_NAMES)} more` : "";
  return names.slice(0, SHOWN_NAMES).join(", ") + more;
}

/** A holder is named only if all these threads wait for it. */
function waitsFor(members) {
  const holders = members.map(([, holder]) => holder).filter((holder) => holder != null);
  if (!holders.length) return null;
  const distinct = new Set(holders).size;
  const who = holders.length < members.length ? `${number(holders.length)} of them ` : "";
  const verb = holders.length > 1 ? "wait" : "waits";
  const whom = distinct > 1 ? `${number(distinct)} different threads` : holders[0];
  return h("span.held", `${who}${verb} for ${whom}`);
}

function threadGroup({ members, state, detail, frames, problem }) {
  const isOne = members.length === 1;
  const summary = [
    h("span.state", badge(STATE_KINDS[state] ?? "quiet", words(state ?? "unknown").toLowerCase())),
    !isOne && h("b", `${number(members.length)} ×`),
    h("span.names", listed(members.map(([name]) => name))),
    waitsFor(members),
    frames.length > 0 && h("code.faint.top", report.frames[frames[0]].text),
  ];
  const member = ([name, holder, locks]) =>
    h(
      "div.member",
      h("b", name),
      holder != null && h("span.held", ` waits for ${holder}`),
      h("div.stack", locks.map(drawLock)),
    );
  return disclosure(summary, () => [
    detail && note(sentence(detail), "."),
    !frames.length && !problem && note("No Java frames."),
    stack(frames, isOne ? members[0][2] : []),
    problem && h("p.missing", `Frames are missing: ${problem}`),
    !isOne && h("div.members", someOf(members, 10, member)),
  ]);
}

/** An address is found with its leading zeros or without. */
const memberText = ([name, , locks]) =>
  [name, ...locks.map((lock) => `${lockText(lock)} 0x${lock[2]}`)].join("\n");

function threadList() {
  const urgency = ({ state, frames }) => (frames.length ? 1 + (state in STATE_KINDS) : 0);
  const groups = [...report.threads].sort((a, b) => urgency(b) - urgency(a));
  const list = h("div.card.flush.list");
  const draw = (patterns) => {
    const found = groups.flatMap((group) => {
      const frames = group.frames.map((id) => report.frames[id].text);
      const left = unmatched(patterns, [group.state, words(group.state ?? ""), ...frames].join("\n"));
      const isFound = (member) => !unmatched(left, memberText(member)).length;
      const members = left.length ? group.members.filter(isFound) : group.members;
      return members.length ? [{ ...group, members }] : [];
    });
    fill(list, found.length ? someOf(found, FIRST_ROWS, threadGroup) : note("No threads match."));
  };
  draw([]);
  return [h("div.controls", searchBox("Search names, states, frames and locks", draw)), list];
}
