// A flame graph with its controls, from `flame_data`. It needs dom.js, and the colours of page.css.

const flameGraph = (() => {
  const ROW = 18; // pixels
  const NARROWEST = 1 / 1500; // of the width; less is not drawn until it is zoomed into
  const COLOURS = {
    tier0: "interpreted",
    tier1: "tier 1",
    tier2: "tier 2",
    tier3: "tier 3",
    tier4: "tier 4",
    jvm: "VM",
    native: "native",
    kernel: "kernel",
    gap: "missing",
  };
  const share = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;
  const samples = (hits) => `${hits.toLocaleString("en")} sample${hits === 1 ? "" : "s"}`;
  const total = (stacks) => stacks.reduce((sum, stack) => sum + stack.hits, 0);
  const plain = (colour) => COLOURS[colour.split(" ")[0]] + colour.replace(/^\w+/, "");

  function unpack(data) {
    const frames = data.frames.map(([name, colour]) => ({ name, colour }));
    let path = [];
    return data.stacks.map(([hits, thread, state, shared, ...rest]) => {
      path = path.slice(0, shared).concat(rest.map((index) => frames[index]));
      const [name, kind] = data.threads[thread];
      return { hits, state, path, thread: { name }, kind: { name: kind } };
    });
  }

  /** The stacks that begin alike. Its callees are worked out when they are first drawn. */
  class Box {
    constructor(name, parent, frameAt) {
      Object.assign(this, { name, parent, frameAt, stacks: [], hits: 0, colours: new Map() });
      this.depth = parent ? parent.depth + 1 : 0;
    }

    add(stack, colour) {
      this.stacks.push(stack);
      this.hits += stack.hits;
      if (colour) this.colours.set(colour, (this.colours.get(colour) ?? 0) + stack.hits);
    }

    get children() {
      if (this.sorted) return this.sorted;
      const byName = new Map();
      for (const stack of this.stacks) {
        const frame = this.frameAt(stack, this.depth);
        if (!frame) continue;
        if (!byName.has(frame.name)) byName.set(frame.name, new Box(frame.name, this, this.frameAt));
        byName.get(frame.name).add(stack, frame.colour);
      }
      return (this.sorted = [...byName.values()].sort((a, b) => b.hits - a.hits));
    }

    get mix() {
      return [...this.colours].sort((a, b) => b[1] - a[1]);
    }
  }

  function rootOf(stacks, { isReversed, isByThread, state }) {
    const frameAt = (stack, depth) => {
      const group = isByThread ? stack.thread : stack.kind;
      if (!isReversed) return depth ? stack.path[depth - 1] : group;
      if (isByThread && !depth--) return group;
      return stack.path[stack.path.length - 1 - depth];
    };
    const root = new Box("all", null, frameAt);
    for (const stack of stacks) if (!state || stack.state === state) root.add(stack);
    return root;
  }

  /** Any part of a name in any case, or a /regular expression/. */
  function matcher(text) {
    if (!text) return () => false;
    const known = new Map();
    let test = (name) => name.toLowerCase().includes(text.toLowerCase());
    try {
      const pattern = /^\/.+\/$/.test(text) && new RegExp(text.slice(1, -1));
      if (pattern) test = (name) => pattern.test(name);
    } catch {
      // It is still being typed, and is taken as it stands.
    }
    return (name) => known.get(name) ?? known.set(name, test(name)).get(name);
  }

  /** A narrow box drops the package, which is the least telling part. */
  const labelOf = (box, width) =>
    width < 0.4 && box.mix[0]?.[0].startsWith("tier")
      ? box.name.split(".").slice(-2).join(".")
      : box.name;

  function describe(box, root) {
    const own = box.hits - total(box.children);
    const mix = box.mix.map(([colour, hits]) => `${plain(colour)} ${share(hits, box.hits)}`);
    const parts = [`${samples(box.hits)}, ${share(box.hits, root.hits)}`];
    if (own && !root.isReversed) parts.push(`self ${share(own, root.hits)}`);
    return [h("b", box.name), ` ${[...parts, ...mix].join(" · ")}`];
  }

  return (data) => {
    const stacks = unpack(data);
    const view = { isReversed: false, isByThread: false, state: "" };
    const boxes = new WeakMap();
    let root, zoomed;

    const canvas = h("div.flame-boxes", {
      onclick: (event) => boxes.has(event.target) && zoom(boxes.get(event.target)),
      onmouseover: (event) => tell(boxes.get(event.target) ?? zoomed),
      onmouseleave: () => tell(zoomed),
    });
    const status = h("div.flame-status");
    const matched = h("span.flame-matched", { role: "status" });
    const search = h("input", {
      type: "search",
      placeholder: "Search, or /regex/",
      "aria-label": "Search the flame graph",
      oninput: () => draw(),
    });
    const reset = h("button", { type: "button", onclick: () => zoom(root) }, "Reset zoom");
    const set = (key, value) => {
      view[key] = value;
      root = Object.assign(rootOf(stacks, view), { isReversed: view.isReversed });
      zoom(root);
    };
    const toggle = (key, text) =>
      h("label", h("input", { type: "checkbox", onchange: (e) => set(key, e.target.checked) }), text);
    const tell = (box) => fill(status, describe(box, root));

    function zoom(box) {
      zoomed = box;
      reset.disabled = box === root;
      draw();
      tell(box);
    }

    function draw() {
      const matches = matcher(search.value.trim());
      const drawn = [];
      let deepest = 0;
      const place = (box, left, width) => {
        const style = { left: `${100 * left}%`, width: `${100 * width}%`, top: `${ROW * box.depth}px` };
        const element = h("div", { style }, width > 0.015 && labelOf(box, width));
        const colours = box.mix[0]?.[0].split(" ") ?? ["group"];
        element.className = colours.map((colour) => `flame-${colour}`).join(" ");
        element.classList.toggle("flame-match", box !== root && matches(box.name));
        element.classList.toggle("flame-above", box.depth < zoomed.depth);
        boxes.set(element, box);
        drawn.push(element);
        deepest = Math.max(deepest, box.depth);
      };
      for (let box = zoomed.parent; box; box = box.parent) place(box, 0, 1);
      for (const pending = [[zoomed, 0]]; pending.length; ) {
        let [box, left] = pending.pop();
        place(box, left, box.hits / zoomed.hits || 1);
        for (const child of box.children) {
          if (child.hits / zoomed.hits < NARROWEST) break;
          pending.push([child, left]);
          left += child.hits / zoomed.hits;
        }
      }
      fill(canvas, drawn).style.setProperty("height", `${ROW * (deepest + 1)}px`);
      const isFound = (stack) =>
        stack.path.some((frame) => matches(frame.name)) ||
        (view.isByThread && matches(stack.thread.name));
      const found = search.value.trim() && total(root.stacks.filter(isFound));
      fill(matched, found !== "" && `Matched: ${share(found, root.hits)}`);
    }

    const states = [...new Set(stacks.map((stack) => stack.state))].sort();
    const used = new Set(data.frames.flatMap(([, colour]) => colour.split(" ")));
    const legend = Object.entries({ ...COLOURS, inlined: "inlined" })
      .filter(([colour]) => used.has(colour))
      .map(([colour, text]) => h(`span.flame-${colour}`, text));
    set("state", "");
    return h(
      "div.flame",
      h(
        "div.flame-head",
        h(
          "div.flame-controls",
          search,
          toggle("isReversed", "Reversed"),
          toggle("isByThread", "By thread"),
          states.length > 1 &&
            h(
              "select",
              { "aria-label": "State", onchange: (event) => set("state", event.target.value) },
              h("option", { value: "" }, "all states"),
              states.map((state) => h("option", state)),
            ),
          reset,
          matched,
          h("span.flame-legend", legend),
        ),
        status,
      ),
      canvas,
    );
  };
})();
