// The address names the open method, so that Back works and a link to it holds in any report.

const METHOD_ADDRESS = "#method=";
let methodsByKey;

/** Gives each method a `key`. Old versions of a redefined one are numbered. */
function keyedMethods() {
  if (methodsByKey) return methodsByKey;
  methodsByKey = new Map();
  for (const method of methods) {
    const { holder, name, signature, loader } = method;
    const key = `${holder}.${name}${signature}${loader}`.replace(/\p{Surrogate}/gu, "\ufffd");
    method.key = key;
    for (let count = 2; methodsByKey.has(method.key); count++) method.key = `${key}~${count}`;
    methodsByKey.set(method.key, method);
  }
  return methodsByKey;
}

function addressOf(method) {
  keyedMethods();
  return METHOD_ADDRESS + encodeURI(method.key);
}

function keyInAddress() {
  if (!location.hash.startsWith(METHOD_ADDRESS)) return null;
  const key = location.hash.slice(METHOD_ADDRESS.length);
  try {
    return decodeURIComponent(key);
  } catch {
    return key; // it was cut off inside an escape
  }
}

/** Each method is a step in the history. Closing the panel goes back over all of them. */
function followAddress() {
  const dialog = h("dialog", { onclick: ({ target }) => target === dialog && leave() });
  let [steps, isLeaving] = [-1, false]; // a page that opens at a method has no step before it

  function leave() {
    if (isLeaving) return;
    isLeaving = true;
    if (steps > 0 && steps < history.length) history.go(-steps);
    else follow();
  }

  function follow() {
    if (isLeaving && keyInAddress() !== null) history.replaceState(null, "", "#");
    isLeaving = false;
    const key = keyInAddress();
    if (key === null) {
      steps = 0;
      return dialog.close();
    }
    steps = history.state?.steps ?? steps + 1;
    history.replaceState({ steps }, "");
    const method = keyedMethods().get(key);
    fill(dialog, method ? methodPanel(method, leave) : unknownMethodPanel(key, leave));
    if (!dialog.open) dialog.showModal();
    dialog.querySelector(".panel").focus();
  }

  dialog.addEventListener("cancel", (event) => {
    event.preventDefault();
    leave();
  });
  addEventListener("popstate", follow);
  document.body.append(dialog);
  follow();
}
