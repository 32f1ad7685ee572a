// Memory: the process's footprint, the heap's holders, and its classes.

const shareBar = (part, whole) =>
  h("div.share", meter(part, whole), h("span", percent(part / (whole || 1))));
const sizeColumn = (title, key, absent = "?") => ({
  title,
  numeric: true,
  cell: (row) => (row[key] == null ? absent : size(row[key])),
});
const shareColumn = (key, whole) => ({
  title: "Share",
  numeric: true,
  cell: (row) => row[key] != null && shareBar(row[key], whole),
});

function footprint({ resident, totals, owners, findings, files, nmt }) {
  const named = (title, key) => ({ title, cell: (row) => h("code", row[key]) });
  const ownerColumns = [
    { title: "Owner", cell: ({ name, what }) => [h("b", words(name)), " ", h("span.faint", what)] },
    sizeColumn("Resident", "resident"),
    sizeColumn("Maximum", "maximum", null),
    shareColumn("resident", resident),
  ];
  const nmtColumns = [
    named("Category", "name"),
    sizeColumn("Reserved", "reserved"),
    sizeColumn("Committed", "committed"),
  ];
  const fileColumns = [named("File", "path"), sizeColumn("Resident", "resident")];
  const detail = (title, columns, rows) =>
    rows.length > 0 && disclosure(title, () => plainTable(columns, rows));
  return [
    note(totals.map(([name, text]) => `${sentence(name)}: ${text}. `)),
    findings.map(([text, isUrgent]) => h(`p.card.${isUrgent ? "danger" : "warning"}`, prose(text))),
    h(
      "div.card.flush.list",
      plainTable(ownerColumns, owners),
      detail("The largest mapped files", fileColumns, files),
      detail("Native Memory Tracking", nmtColumns, nmt),
    ),
  ];
}

function holders({ bytes, objects, holders, loaders }) {
  const heldBy = { title: "Held by", cell: ({ heldBy }) => h("code", heldBy) };
  const count = (title, key) => ({ title, numeric: true, cell: (row) => number(row[key]) });
  const columns = [
    heldBy,
    sizeColumn("Retained", "retained"),
    count("Objects", "objects"),
    shareColumn("retained", bytes),
  ];
  const loaderColumns = [
    { title: "Class loaders that look like a leak", cell: ({ title }) => h("code", title) },
    heldBy,
    count("Loaders", "instances"),
    sizeColumn("Metaspace", "metaspace"),
  ];
  return [
    note(`${size(bytes)} are alive, in ${plural(objects, "object")}.`),
    holders.length
      ? h("div.card.flush", plainTable(columns, holders))
      : note("No object and no group of like objects retains 1% of it."),
    loaders.length > 0 && h("div.card.flush.warning", plainTable(loaderColumns, loaders)),
  ];
}

function heap(histogram) {
  if (!histogram) return note("The histogram was left out on request.");
  const rows = histogram.classes.map(([vmName, instances, bytes]) => ({
    name: sourceName(vmName),
    vmName,
    instances,
    bytes,
  }));
  const columns = [
    { title: "Class", key: (row) => row.name, cell: (row) => h("code", row.name) },
    {
      title: "Instances",
      numeric: true,
      key: (row) => row.instances,
      cell: (row) => number(row.instances),
    },
    { title: "Bytes", numeric: true, key: (row) => row.bytes, cell: (row) => number(row.bytes) },
    shareColumn("bytes", histogram.bytes),
  ];
  const textOf = (row) => `${row.name} ${row.vmName}`;
  return [
    note(
      `${size(histogram.used)} used, ${size(histogram.committed)} committed, `,
      `${size(histogram.max)} at most. ${plural(histogram.instances, "object")}, `,
      histogram.withGarbage ? "including those not yet collected." : "all of them reachable.",
      !report.leaks && prose(" `sa report --holders` adds who retains them."),
    ),
    searchableTable({ what: "classes", rows, columns, textOf }),
  ];
}
