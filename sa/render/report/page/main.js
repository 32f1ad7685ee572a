// Reading the data, and putting the page together.

const report = JSON.parse(document.getElementById("data").textContent);

// In `bounds`, 1 says that calls and loops are lower bounds, and 2 that throwouts are.
const methods = report.methods.map((row, id) => {
  const [holderId, name, signatureId, calls, loops, throwouts, tier, codeSize, bounds] = row;
  const [holder, loader] = report.classes[holderId];
  const [signature, parameters] = report.signatures[signatureId];
  const label = `${holder}.${name}${parameters}${loader}`;
  return {
    ...{ id, holder, loader, name, signature, parameters, label },
    ...{ calls, loops, throwouts, tier, codeSize, bounds },
  };
});
const countedMethods = methods.filter((method) => method.calls != null);
const nmethods = (report.nmethods ?? []).map((row) => {
  const [methodId, id, tier, state, osrBci, bytes, codeSize, frameSize, inlined, mayLackCallees] = row;
  return {
    method: methods[methodId],
    id,
    tier,
    state,
    osrBci,
    bytes,
    codeSize,
    frameSize,
    inlined,
    mayLackCallees,
  };
});
const findingsOf = groupBy(report.findings ?? [], (finding) => finding.method);

function drawPage() {
  const shown = sections().filter(([, , content]) => content);
  document.title = visible(`${programName()} · sa report`);
  document.body.append(
    h(
      "nav",
      h("a.brand", { href: "#" }, "sa report"),
      shown.map(([id, title]) => h("a", { href: `#${id}` }, title)),
      report.secrets && badge("danger", "may hold passwords"),
    ),
    h(
      "main",
      masthead(),
      shown.map(([id, title, content]) => h("section", { id }, h("h2", title), content)),
    ),
  );
}

drawPage();
followAddress();
