// Searching by names as people type and paste them. A pattern is the pieces between its stars.

/** Calls `onSearch` with a pattern for each typed word. */
function searchBox(label, onSearch) {
  const oninput = ({ target }) => onSearch(searchPatterns(target.value));
  const attributes = { type: "search", placeholder: label, "aria-label": label, oninput };
  return h("input", { ...attributes, spellcheck: "false" });
}

/** The patterns that a text does not hold. */
function unmatched(patterns, text) {
  if (!patterns.length) return patterns;
  const plain = folded(text);
  return patterns.filter((pieces) => !holdsInOrder(plain, pieces));
}

const folded = (text) =>
  text
    .toLowerCase()
    .replace(/::|[/#]/g, ".")
    .replaceAll(", ", ",");

function holdsInOrder(text, pieces) {
  let from = 0;
  return pieces.every((piece) => {
    const at = text.indexOf(piece, from);
    from = at + piece.length;
    return at >= 0;
  });
}

const searchPatterns = (typed) =>
  folded(methodWords(typed.trim().replace(/^["'`‘“](.*)["'`’”]$/, "$1")))
    .split(/\s+/)
    .filter(Boolean)
    .map((word) => word.split("*"));

// What a stack trace puts before the class: "app//", "java.base/", "loader/module@1.0/", "shop/".
const ORIGIN = /^\S*(?:\/\/|[.@][^\s/]*\/(?!0x|\d+\.))|^[^\s/]+\/(?=[^/]*\.[^/]*\.[^/]*$)/;
const FRAME_PLACE = /^[^()]*(?::\d+|\.[a-z]\w*|Native Method|Unknown Source[^()]*)\)/;
const DESCRIPTOR = /^((?:\[*(?:[BCDFIJSZ]|L[^;]+;))*)\)(?:\[*(?:[BCDFIJSZV]|L[^;]+;))?$/;

/** A frame, a declaration, a descriptor or a line of a log, as the page would name its method. */
function methodWords(typed) {
  const logged = /(\S+::\S+)(?: @ \d+)? +\(\d+ bytes\)/.exec(typed);
  const [, name, rest] = /^[^(]*?([^\s(]+)\((.*)$/s.exec(typed) ?? [];
  if (logged) return logged[1];
  if (!name) return typed.replace(/^at\s+/, "").replace(ORIGIN, "");
  return `${name.replace(ORIGIN, "")}(${FRAME_PLACE.test(rest) ? "" : parameterWords(rest)}`;
}

/** From what follows the opening bracket: "java.lang.String s, int i)" gives "String,int)". */
function parameterWords(rest) {
  const descriptor = DESCRIPTOR.exec(rest)?.[1].match(/\[*(?:L[^;]+;|.)/g);
  const [list, isClosed] = [rest.split(")")[0], rest.includes(")")];
  const types =
    descriptor?.map((type) => sourceName(`[${type}`).slice(0, -2).replaceAll("/", ".")) ??
    list.replace(/<[^()]*?>+(?=[\s.[]|,[^<>]*(?:<|$)|$)/g, "").split(",");
  const simple = (type) =>
    type
      .trim()
      .replace(/^final\s+/, "")
      .replace(/\s*\.\.\./, "[]")
      .split(/\s+/)[0]
      .replace(/^(?:[a-z_]\w*\.)+/, "")
      .replaceAll(".", "$");
  return types.map(simple).join(",") + (isClosed ? ")" : "");
}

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
