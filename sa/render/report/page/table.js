// Tables. A column is {title, cell(row), key(row) if it sorts, numeric, hint}.

const FIRST_ROWS = 20;

function plainTable(columns, rows) {
  const headings = columns.map((column) => h(cellKind("th", column), column.title));
  return h("div.scroll", h("table", h("thead", h("tr", headings)), tableBody(columns, rows)));
}

const cellKind = (tag, column) => (column.numeric ? `${tag}.numeric` : tag);

function tableBody(columns, rows) {
  const cells = (row) => columns.map((column) => h(cellKind("td", column), column.cell(row)));
  return h(
    "tbody",
    rows.map((row) => h("tr", cells(row))),
  );
}

/** Searches and sorts all the rows, but draws only the first, which keeps a large table quick. */
function searchableTable({ columns, rows, what, textOf, filters = [] }) {
  let [sorted, sortedBy, descending] = [rows, null, false];
  let [matches, keep, limit] = [() => true, () => true, FIRST_ROWS];

  const headings = columns.map((column) =>
    h(
      cellKind("th", column),
      { title: column.hint },
      column.key ? h("button", { onclick: () => sortBy(column) }, column.title) : column.title,
    ),
  );
  const table = h("table", h("thead", h("tr", headings)), h("tbody"));
  const footer = h("div.footer");
  const search = searchBox(`Search ${what}`, (test) => {
    matches = (row) => test(textOf(row));
    draw(FIRST_ROWS);
  });
  const chips = choices(filters, (test) => {
    keep = test;
    draw(FIRST_ROWS);
  });

  function sortBy(column) {
    descending = column === sortedBy ? !descending : Boolean(column.numeric);
    sortedBy = column;
    const sign = descending ? -1 : 1;
    sorted = rows
      .map((row) => [column.key(row) ?? -1, row])
      .sort(([a], [b]) => (a < b ? -sign : a > b ? sign : 0))
      .map(([, row]) => row);
    for (const heading of headings) heading.removeAttribute("aria-sort");
    const direction = descending ? "descending" : "ascending";
    headings[columns.indexOf(column)].setAttribute("aria-sort", direction);
    draw(limit);
  }

  function draw(newLimit) {
    limit = newLimit;
    const found = sorted.filter((row) => keep(row) && matches(row));
    const shown = found.slice(0, limit);
    table.tBodies[0].replaceWith(tableBody(columns, shown));
    const count = `${number(shown.length)} of ${number(found.length)} ${what}`;
    fill(
      footer,
      h("span", { role: "status" }, found.length ? count : `No ${what} match.`),
      found.length > limit && h("button.more", { onclick: () => draw(limit + 100) }, "Show more"),
    );
  }

  draw(limit);
  return [h("div.controls", search, chips), h("div.card.flush", h("div.scroll", table), footer)];
}

/** Buttons from [label, value] pairs, of which one is pressed: at first, the first. */
function choices(pairs, onChoose) {
  const buttons = pairs.map(([label, value], index) => {
    const onclick = ({ target }) => {
      for (const button of buttons) button.setAttribute("aria-pressed", button === target);
      onChoose(value);
    };
    return h("button", { onclick, "aria-pressed": String(index === 0) }, label);
  });
  return h("div.choices", buttons);
}

/** Calls `onSearch` with a test that passes the texts that hold every typed word. */
function searchBox(label, onSearch) {
  const oninput = ({ target }) => {
    const patterns = searchPatterns(target.value);
    onSearch((text) => {
      const plain = folded(text);
      return patterns.every((pieces) => holdsInOrder(plain, pieces));
    });
  };
  const attributes = { type: "search", placeholder: label, "aria-label": label, oninput };
  return h("input", { ...attributes, spellcheck: "false" });
}

const folded = (text) => text.toLowerCase().replace(/::|[/#]/g, ".");

/** A pasted stack frame or descriptor comes down to its class and name. A star is any text. */
function searchPatterns(typed) {
  const name = typed
    .replace(/^\s*at\s+(?:[^\s/(]*\/+(?!0x))*/, "")
    .replace(/\((?:[^()]*(?:\.\w+(?::\d+)?|Native Method|Unknown Source)\).*|\S*\)\S+\s*)$/, "(");
  return folded(name)
    .split(/\s+/)
    .map((word) => word.split("*"));
}

function holdsInOrder(text, pieces) {
  let from = 0;
  return pieces.every((piece) => {
    const at = text.indexOf(piece, from);
    from = at + piece.length;
    return at >= 0;
  });
}
