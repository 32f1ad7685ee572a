// A layered drawing of a directed graph: rows by longest path, then few crossings, then straight edges.

const [NODE_GAP, LANE_GAP, ROW_GAP, MARGIN] = [28, 16, 60, 20];
const SWEEPS = 4;

/**
 * Gives each node {width, height} its centre `x` and its top `y`, and each edge {from, to} the
 * `lanes` through which it passes the rows between its ends, top down. An edge to an earlier node
 * is laid out as if it were reversed, so there are no cycles. Returns the drawing's size.
 */
function layOut(nodes, edges) {
  const rows = assignRows(
    nodes,
    edges.filter((edge) => edge.from !== edge.to),
  );
  for (let sweep = 0; sweep < SWEEPS; sweep++) sweepRows(rows, untangle);
  for (const row of rows)
    pack(
      row,
      row.map(() => 0),
    );
  for (let sweep = 0; sweep < SWEEPS; sweep++) sweepRows(rows, align);

  const all = rows.flat();
  const left = all.reduce((least, node) => Math.min(least, node.x - node.width / 2), Infinity);
  let y = MARGIN;
  for (const row of rows) {
    const rowHeight = most(row, (node) => node.height);
    for (const node of row) Object.assign(node, { x: node.x - left + MARGIN, y, rowHeight });
    y += rowHeight + ROW_GAP;
  }
  const width = most(all, (node) => node.x + node.width / 2) + 4 * MARGIN; // room for a label
  return { width, height: y - ROW_GAP + MARGIN };
}

function assignRows(nodes, edges) {
  nodes.forEach((node, index) => Object.assign(node, { index, row: 0, above: [], below: [] }));
  for (const edge of edges) {
    edge.isBack = edge.to.index < edge.from.index;
    [edge.upper, edge.lower] = edge.isBack ? [edge.to, edge.from] : [edge.from, edge.to];
  }
  edges.sort((a, b) => a.upper.index - b.upper.index);
  for (const { upper, lower } of edges) lower.row = Math.max(lower.row, upper.row + 1);

  const rows = Array.from({ length: most(nodes, (node) => node.row) + 1 }, () => []);
  for (const node of nodes) rows[node.row].push(node);
  for (const edge of edges) {
    edge.lanes = [];
    for (let row = edge.upper.row + 1; row < edge.lower.row; row++) {
      const lane = { width: 0, height: 0, above: [], below: [] };
      edge.lanes.push(lane);
      rows[row].push(lane);
    }
    [edge.upper, ...edge.lanes, edge.lower].reduce((above, below) => {
      above.below.push(below);
      below.above.push(above);
      return below;
    });
  }
  for (const row of rows) row.forEach((node, place) => (node.x = place));
  return rows;
}

/** Up the rows and down again, moving each towards its neighbours in the row before. */
function sweepRows(rows, move) {
  for (const row of [...rows].reverse()) move(row, "below");
  for (const row of rows) move(row, "above");
}

const pull = (node, side) =>
  node[side].length ? sum(node[side], (other) => other.x) / node[side].length : node.x;

function untangle(row, side) {
  row.sort((a, b) => pull(a, side) - pull(b, side));
  row.forEach((node, place) => (node.x = place));
}

function align(row, side) {
  pack(
    row,
    row.map((node) => pull(node, side)),
  );
}

/** Puts the nodes as near to `wanted` as their order allows: runs that collide move as one. */
function pack(row, wanted) {
  const runs = [];
  let offset = 0;
  row.forEach((node, place) => {
    const before = row[place - 1];
    const gap = node.width && before?.width ? NODE_GAP : LANE_GAP;
    node.offset = offset += before ? (before.width + node.width) / 2 + gap : 0;
    const run = { count: 1, total: wanted[place] - offset };
    while (runs.length && runs.at(-1).total / runs.at(-1).count > run.total / run.count) {
      const last = runs.pop();
      run.count += last.count;
      run.total += last.total;
    }
    runs.push(run);
  });
  const shifts = runs.flatMap((run) => Array(run.count).fill(run.total / run.count));
  row.forEach((node, place) => (node.x = node.offset + shifts[place]));
}
