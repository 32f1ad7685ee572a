// Reading the data, and putting the page together.

const report = JSON.parse(document.getElementById("data").textContent);

// In `bounds`, 1 says that calls and loops are lower bounds, and 2 that throwouts are.
const methods = report.methods.map((row, id) => {
  const [holderId, name, parameters, calls, loops, throwouts, tier, codeSize, bounds] = row;
  const holder = report.classes[holderId];
  const label = `${holder}.${name}${parameters}`;
  return { id, holder, name, parameters, label, calls, loops, throwouts, tier, codeSize, bounds };
});
const countedMethods = methods.filter((method) => method.calls != null);
const nmethods = (report.nmethods ?? []).map((row) => {
  const [methodId, id, tier, state, osrBci, bytes, codeSize, frameSize, inlined] = row;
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

/** The address names the open method, so that Back works and a link can lead to it. */
function followAddress() {
  const close = () => dialog.close();
  const dialog = h("dialog", { onclick: ({ target }) => target === dialog && close() });
  const named = () => methods[/^#method-(\d+)$/.exec(location.hash)?.[1]];
  const follow = () => {
    if (!named()) return close();
    fill(dialog, methodPanel(named(), close));
    if (!dialog.open) dialog.showModal();
  };
  dialog.addEventListener("close", () => {
    if (named() && !dialog.open) location.hash = "closed"; // it names nothing, so nothing scrolls
  });
  addEventListener("hashchange", follow);
  document.body.append(dialog);
  follow();
}

drawPage();
followAddress();
