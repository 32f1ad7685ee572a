// A method's control-flow graph, with the profile's counts on its blocks and edges.

const [CHARACTER, LINE, HEAD, PADDING] = [6.7, 15, 23, 9]; // pixels, for the graph's font
const [SHOWN_OPERATIONS, LINE_LENGTH, PORT_GAP] = [9, 46, 68];

/** `marks` maps a bci to what happened there, such as the reason of a trap. */
function flowGraph(graph, marks) {
  const nodes = graph.blocks.map((block) => blockNode(block, marks));
  const edges = graphEdges(graph, new Map(nodes.map((node) => [node.start, node])));
  const upperEnd = ({ from, to }) => (from.start < to.start ? from : to);
  for (const [node, below] of groupBy(edges, upperEnd)) {
    node.width = Math.max(node.width, below.length * PORT_GAP);
  }
  const { width, height } = layOut(nodes, edges);
  assignPorts(edges.filter((edge) => edge.lanes));

  const hottest = most(nodes, (node) => node.count ?? 0) || 1;
  const drawing = svg(
    "svg.graph",
    { width, height, viewBox: `0 0 ${width} ${height}`, "aria-label": "Control-flow graph" },
    edges.map((edge) => drawEdge(edge, hottest)),
    nodes.map((node) => drawBlock(node, hottest)),
    edges.map(drawEdgeLabel),
  );
  const frame = h("div.card.canvas", drawing);
  const zoom = choices(
    [
      ["Full size", false],
      ["Fit", true],
    ],
    (fit) => frame.classList.toggle("fit", fit),
  );
  requestAnimationFrame(() => frame.scrollTo(nodes[0].x - frame.clientWidth / 2, 0));
  return [h("div.controls", note(graphLegend(graph)), zoom), frame];
}

function graphLegend({ profiled, trained, lost }) {
  const loss = lost.length > 0 && `Part of its profile cannot be read: ${lost.join("; ")}. `;
  if (!profiled) return loss || "The VM has no profile of this method, so there are no counts.";
  return [
    loss,
    "Counts date from while the method was profiled",
    trained && ", and leave out the training run of the AOT cache",
    ". Warmer blocks and thicker edges ran more often, dotted ones never, and blue edges lead back.",
  ];
}

function blockNode([start, operations, count], marks) {
  const lines = operations.map(([bci, , name, operand]) => ({
    text: visible(`${String(bci).padStart(3)} ${name} ${operand}`.trimEnd()),
    mark: marks.get(bci),
    isPlain: !/^(invoke|new|athrow|monitor)/.test(name),
  }));
  const numbers = operations.map(([, line]) => line).filter(Boolean);
  const [first, last] = [Math.min(...numbers), Math.max(...numbers)];
  const place = first === last ? `line ${first}` : `lines ${first}–${last}`;
  const title = numbers.length ? place : `bci ${start}`;
  const shown = abridged(lines);
  const heading = `${title}   ${count == null ? "" : number(count)}`;
  const columns = Math.max(
    heading.length,
    most(shown, ({ text }) => text.length),
  );
  const [width, height] = [columns * CHARACTER + 2 * PADDING, HEAD + shown.length * LINE + PADDING];
  return { start, count, title, lines, shown, width, height };
}

const cut = (text, room) => (text.length > room ? `${text.slice(0, room - 1)}…` : text);

/** A long block keeps its calls, its marked bytecodes and its end. */
function abridged(lines) {
  const isShort = lines.length <= SHOWN_OPERATIONS;
  const shown = [];
  lines.forEach((line, index) => {
    const isCall = !line.isPlain && shown.length < 2 * SHOWN_OPERATIONS;
    if (isShort || isCall || line.mark || index >= lines.length - 2) {
      shown.push({ ...line, text: cut(line.text, LINE_LENGTH) });
      if (line.mark) shown.push({ text: `    ▲ ${line.mark}`, mark: line.mark });
    } else if (!shown.at(-1)?.isGap) {
      shown.push({ text: "    ⋯", isPlain: true, isGap: true });
    }
  });
  return shown;
}

/** Every block of a `try` has an edge to its handler. Only the first is kept. */
function graphEdges(graph, nodeAt) {
  const handlers = new Set();
  return graph.edges
    .filter(([, to, kind]) => kind !== "exception" || (!handlers.has(to) && handlers.add(to)))
    .map(([source, target, kind, label, count, probability]) => {
      const [from, to] = [nodeAt.get(source), nodeAt.get(target)];
      return { from, to, kind, label, count, probability };
    });
}

/** Spreads the edges along each block's bottom and top, in the order of where they lead. */
function assignPorts(edges) {
  const spread = (end, port, next) => {
    for (const [node, group] of groupBy(edges, (edge) => edge[end])) {
      group.sort((a, b) => next(a).x - next(b).x);
      const gap = node.width / group.length;
      group.forEach((edge, place) => (edge[port] = node.x + (place + 0.5) * gap - node.width / 2));
    }
  };
  spread("upper", "upperX", (edge) => edge.lanes[0] ?? edge.lower);
  spread("lower", "lowerX", (edge) => edge.lanes.at(-1) ?? edge.upper);
}

function drawBlock({ x, y, width, height, count, title, lines, shown }, hottest) {
  const style = { "--heat": `${Math.round(55 * Math.sqrt((count ?? 0) / hottest))}%` };
  const tooltip = svg("title");
  tooltip.textContent = lines.map(({ text }) => text).join("\n");
  return svg(
    count === 0 ? "g.block.never" : "g.block",
    { transform: `translate(${x - width / 2} ${y})`, style },
    tooltip,
    svg("rect.body", { width, height, rx: 5 }),
    svg("rect.head", { x: 0.5, y: 0.5, width: width - 1, height: HEAD - 2, rx: 4.5 }),
    svg("text", { x: PADDING, y: 15 }, title),
    count != null && svg("text.count", { x: width - PADDING, y: 15 }, number(count)),
    shown.map(({ text, mark, isPlain }, index) => {
      const kind = mark ? "text.marked" : isPlain ? "text.plain" : "text";
      return svg(kind, { x: PADDING, y: HEAD + (index + 1) * LINE - 2 }, text);
    }),
  );
}

function drawEdge(edge, hottest) {
  const weight = 1 + 4 * Math.min((edge.count ?? 0) / hottest, 1);
  const [line, head] = edge.lanes ? route(edge) : selfLoop(edge.from);
  const kinds = [
    (edge.isBack || !edge.lanes) && ".back",
    edge.count === 0 && ".never",
    edge.kind === "exception" && ".exception",
  ];
  return svg(
    `g.edge${kinds.filter(Boolean).join("")}`,
    svg("path.line", { d: line, "stroke-width": weight }),
    svg("path.arrow", { d: head }),
  );
}

const [ARROW, LABEL] = [8, 22]; // an edge runs straight while its label is beside it

/** The paths of an edge's line and of its arrowhead. */
function route({ upper, lower, upperX, lowerX, lanes, isBack }) {
  const top = upper.y + upper.height;
  let [x, y] = [upperX, upper.y + upper.rowHeight + (isBack ? ARROW : LABEL)];
  let line = `M${x} ${top + (isBack ? ARROW : 0)}V${y}`;
  const curveTo = (nextX, nextY) =>
    `C${x} ${(y + nextY) / 2} ${nextX} ${(y + nextY) / 2} ${nextX} ${nextY}`;
  for (const lane of lanes) {
    line += `${curveTo(lane.x, lane.y)}v${lane.rowHeight}`;
    [x, y] = [lane.x, lane.y + lane.rowHeight];
  }
  line += isBack
    ? `${curveTo(lowerX, lower.y - LABEL)}V${lower.y}`
    : curveTo(lowerX, lower.y - ARROW);
  const [tip, back] = isBack ? [`M${upperX} ${top}`, ARROW] : [`M${lowerX} ${lower.y}`, -ARROW];
  return [line, `${tip}l-5 ${back}h10z`];
}

function selfLoop({ x, y, width, height }) {
  const right = x + width / 2;
  const line = `M${right} ${y + height - 8}C${right + 26} ${y + height - 8} ${right + 26} ${y + 10}`;
  return [`${line} ${right + ARROW} ${y + 10}`, `M${right} ${y + 10}l${ARROW} -5v10z`];
}

/** Beside the place where the edge leaves its block. A lone exit repeats its block's count. */
function drawEdgeLabel(edge) {
  const { from, kind, label, count, probability } = edge;
  if (kind === "fallthrough" || kind === "jump") return null;
  const name = { exception: `catch ${label}`, case: label }[kind] ?? words(kind);
  const weight = probability == null ? (count == null ? "" : number(count)) : percent(probability);
  const [x, y] = !edge.lanes
    ? [from.x + from.width / 2 + 20, from.y + from.height / 2]
    : edge.isBack
      ? [edge.lowerX, from.y - 19]
      : [edge.upperX, from.y + from.height + 13];
  return svg(
    "text.label",
    { x: x + 6, y },
    svg("title", `${name}: ${number(count)}`),
    svg("tspan.weight", weight),
    svg("tspan", { x: x + 6, dy: weight ? 11 : 0 }, cut(name, kind === "exception" ? 32 : 9)),
  );
}
