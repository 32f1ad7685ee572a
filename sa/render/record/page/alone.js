// The page of `sa record`, which has nothing but the flame graph.

const data = JSON.parse(document.getElementById("data").textContent);
document.title = visible(data.title);
document.body.append(
  h(
    "div.recording",
    h("h1", data.title),
    h("p", data.facts),
    data.remarks.map((remark) => h("p", remark)),
    flameGraph(data.flame),
  ),
);
