// Tables. A column is {title, cell(row), key(row) if it sorts, numeric, hint}.

const FIRST_ROWS = 20;

/** In a narrow window each row becomes a block, whose cells show their `data-title`. */
function plainTable(columns, rows) {
  const headings = columns.map((column) => h(cellKind("th", column), column.title));
  const table = h("table.plain", h("thead", h("tr", headings)), tableBody(columns, rows));
  return h("div.scroll", table);
}

const cellKind = (tag, column) => (column.numeric ? `${tag}.numeric` : tag);

function tableBody(columns, rows) {
  const cell = (column, row) =>
    h(cellKind("td", column), { "data-title": column.title }, column.cell(row));
  const cells = (row) => columns.map((column) => cell(column, row));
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
  const status = h("span", { role: "status" });
  const more = h("button.more", { onclick: showMore }, "Show more");
  const footer = h("div.footer", status);
  const search = searchBox(`Search ${what}`, (patterns) => {
    matches = (row) => !unmatched(patterns, textOf(row)).length;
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
    fill(status, found.length ? count : `No ${what} match.`);
    if (found.length <= limit) more.remove();
    else if (!more.parentNode) footer.append(more);
  }

  function showMore() {
    const first = limit;
    draw(limit + 100);
    if (!more.parentNode) retire(more, table.tBodies[0].rows[first]);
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
