// The code cache as a treemap: packages, then a package's classes, with a tile for each nmethod.

const GROUP_HEAD = 18; // pixels
const SMALLEST_TILE = 100; // square pixels; smaller nmethods share a tile

const packageOf = ({ holder }) =>
  holder.slice(0, Math.max(holder.lastIndexOf("."), 0)) || "(no package)";
const simpleName = ({ holder }) => holder.slice(holder.lastIndexOf(".") + 1);
const codeKind = (code) => (code.state === "in_use" ? `tier${Number(code.tier)}` : "stale");
const KINDS = {
  tier4: "tier 4",
  tier3: "tier 3",
  tier2: "tier 2",
  tier1: "tier 1",
  tier0: "native wrappers",
  stale: "no longer entered",
};

function treemap() {
  const [path, area, legend] = [h("div.path"), h("div.treemap"), h("div.legend")];
  let chosen = null; // the package that fills the map

  function draw(name) {
    chosen = name;
    const shown = nmethods.filter((code) => name === null || packageOf(code.method) === name);
    const groups = weighed(shown, (code) => (name === null ? packageOf : simpleName)(code.method));
    const boxes = squarify(groups, area.clientWidth, area.clientHeight);
    fill(
      area,
      boxes.map((box) => drawGroup(box, name === null && draw)),
    );
    fill(legend, weighed(shown, codeKind).map(legendEntry));
    const back = h("button", { onclick: () => draw(null) }, "← All packages");
    fill(
      path,
      name === null
        ? note(
            "Compiled code by package; click one to enlarge it. A striped tile is many small methods.",
          )
        : [back, h("code", name)],
    );
  }

  new ResizeObserver(() => draw(chosen)).observe(area);
  return [path, area, legend];
}

const legendEntry = ({ name, bytes }) =>
  h("span", h(`i.${name}`), KINDS[name] ?? name, " ", h("span.faint", size(bytes)));

/** Groups of nmethods, largest first. */
function weighed(codes, nameOf) {
  return [...groupBy(codes, nameOf)]
    .map(([name, members]) => ({ name, members, bytes: sum(members, (code) => code.bytes) }))
    .sort((a, b) => b.bytes - a.bytes);
}

const placed = ({ x, y, width, height }) => ({
  left: `${x}px`,
  top: `${y}px`,
  width: `${width}px`,
  height: `${height}px`,
});

/** With `enlarge`, a click anywhere in the group calls it. Without, each tile is a link. */
function drawGroup(box, enlarge) {
  const { name, members, bytes } = box.item;
  const head = box.width > 70 && box.height > 2 * GROUP_HEAD ? GROUP_HEAD : 0;
  const [width, height] = [box.width, box.height - head];
  const least = (SMALLEST_TILE * bytes) / (width * height);
  const tiles = [
    ...members.filter((code) => code.bytes >= least),
    ...weighed(
      members.filter((code) => code.bytes < least),
      codeKind,
    ),
  ].sort((a, b) => b.bytes - a.bytes);
  const title = visible(`${name}: ${size(bytes)} in ${plural(members.length, "nmethod")}`);
  return h(
    enlarge ? "button.group" : "div.group",
    { style: placed(box), title, ...(enlarge && { onclick: () => enlarge(name) }) },
    head > 0 && h("span.name", h("bdi", name)),
    squarify(tiles, width, height).map((tile) => drawTile({ ...tile, y: tile.y + head }, !enlarge)),
  );
}

function drawTile(box, isLink) {
  const { item } = box;
  const style = placed(box);
  if (item.members) {
    const title = `${plural(item.members.length, "small nmethod")}: ${size(item.bytes)}`;
    return h(`span.tile.several.${item.name}`, { style, title });
  }
  const { method } = item;
  const text = box.width > 44 && box.height > 16 && method.name;
  const title = visible(`${method.label}: tier ${item.tier}, ${size(item.bytes)}`);
  return isLink
    ? h(`a.tile.${codeKind(item)}`, { style, title, href: addressOf(method) }, text)
    : h(`span.tile.${codeKind(item)}`, { style, title }, text);
}

/** Boxes for items that come largest first, in strips that keep them as square as they can be. */
function squarify(items, width, height) {
  const scale = (width * height) / sum(items, (item) => item.bytes);
  const boxes = [];
  let [x, y, start] = [0, 0, 0];
  while (start < items.length && scale > 0) {
    const isColumn = width - x >= height - y;
    const side = isColumn ? height - y : width - x;
    let [end, area, best] = [start, 0, Infinity];
    for (; end < items.length; end++) {
      const grown = area + items[end].bytes * scale;
      const square = (grown / side) ** 2;
      const worst = Math.max(
        (items[start].bytes * scale) / square,
        square / (items[end].bytes * scale),
      );
      if (worst > best) break;
      [area, best] = [grown, worst];
    }
    const depth = area / side;
    let along = 0;
    for (const item of items.slice(start, end)) {
      const length = (item.bytes * scale) / depth;
      boxes.push(
        isColumn
          ? { item, x, y: y + along, width: depth, height: length }
          : { item, x: x + along, y, width: length, height: depth },
      );
      along += length;
    }
    [x, y, start] = isColumn ? [x + depth, y, end] : [x, y + depth, end];
  }
  return boxes;
}
