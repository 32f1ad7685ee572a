// Making elements, and writing numbers. A string always becomes a text node, never markup.

// Controls and direction overrides, with which a name could pass for another.
const UNSAFE = /[\0-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const visible = (text) =>
  String(text).replace(UNSAFE, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** An element from "tag.class.class", then optionally attributes, then children in any nesting. */
function h(selector, ...children) {
  return build((tag) => document.createElement(tag), selector, children);
}

function svg(selector, ...children) {
  const create = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  return build(create, selector, children);
}

function build(create, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const node = create(tag);
  if (classes.length) node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") for (const pair of Object.entries(value)) node.style.setProperty(...pair);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return fill(node, children);
}

/** Replaces a node's children. Null and false are left out. */
function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child !== false && child != null)
      node.append(child instanceof Node ? child : visible(child));
  }
  return node;
}

/** A <details> whose content is made when it is first opened. */
function disclosure(summary, content, open = false) {
  const node = h("details", { open }, h("summary", summary));
  const show = () => node.append(h("div.content", content()));
  if (open) show();
  else node.addEventListener("toggle", show, { once: true });
  return node;
}

/** The first `step` items, and a button that adds more. `draw` gets an item and its index. */
function someOf(items, step, draw) {
  let shown = 0;
  const more = h("button.more", { onclick: showMore });
  const next = () => {
    const drawn = items.slice(shown, shown + step).map((item, index) => draw(item, shown + index));
    [shown, step] = [shown + drawn.length, 4 * step];
    fill(more, `Show more (${number(items.length - shown)} left)`);
    return drawn;
  };
  function showMore() {
    const drawn = next();
    more.before(...drawn);
    if (shown === items.length) retire(more, drawn[0]);
  }
  return [...next(), shown < items.length && more];
}

/** Removes a button that has done its last, and hands its focus to what it added. */
function retire(button, added) {
  added.tabIndex = -1;
  added.focus({ preventScroll: true });
  button.remove();
}

/** Text in which `backquotes` stand around commands. */
const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

const note = (...text) => h("p.note", text);
const badge = (kind, text) => h(`span.badge.${kind}`, text);
const meter = (part, whole) =>
  h("span.meter", h("span", { style: { width: `${(100 * part) / (whole || 1)}%` } }));

const NUMBERS = new Intl.NumberFormat("en-US");
const number = (value, atLeast) =>
  value == null ? "?" : `${atLeast ? "≥" : ""}${NUMBERS.format(value)}`;
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const sentence = (text) => text[0].toUpperCase() + text.slice(1);
const words = (identifier) => identifier.replaceAll("_", " ");
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const most = (items, value) => items.reduce((best, item) => Math.max(best, value(item)), 0);

function size(bytes) {
  const [unit, scale] =
    [
      ["GB", 2 ** 30],
      ["MB", 2 ** 20],
      ["KB", 2 ** 10],
    ].find(([, least]) => bytes >= least) ?? [];
  return unit ? `${(bytes / scale).toFixed(1)} ${unit}` : `${bytes} B`;
}

/** It is 0% or 100% only if it is exactly that. */
function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share < 1 && share > 0.999) return ">99.9%";
  return `${Number((100 * share).toFixed(1))}%`;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
