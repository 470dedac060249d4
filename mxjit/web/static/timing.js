// Times the formula's module, or its training step, on each tier.

import { errorOf, stream } from "./api.js";
import { $, announce, fill, h } from "./dom.js";
import { order, state, watch } from "./store.js";
import { errorNotice } from "./widgets.js";

let underWay = null;

export function startTiming() {
  $("time").addEventListener("click", time);
  watch(["formula", "options", "data", "training", "stabilize"], close);
}

function close() {
  underWay?.abort();
  $("timing").hidden = true;
}

async function time() {
  if (underWay) return;
  const { signal } = (underWay = new AbortController());
  const { training, stabilize } = state;
  let [table, error] = [null, null];
  $("timing").hidden = false;
  draw(table, error);
  try {
    for await (const line of stream("api/timings", { ...order(), training, stabilize }, signal)) {
      draw((table = line.table ?? table), (error = line.error));
    }
  } catch (thrown) {
    error = errorOf(thrown);
  }
  underWay = null;
  draw(table, error);
  if (!signal.aborted) announce("The timing is done");
}

function draw(table, error) {
  const batch = [state.options.batch_size ?? 32].flat()[0];
  const subject = state.training ? "One Adam step" : "The module beside its exported script,";
  fill(
    $("timing"),
    h(
      "div.heading",
      h("h2", "Tiers"),
      h("span.hint", `${subject} on ${batch} made-up rows. A kernel from the cache compiles at once.`),
      h("span.actions", h("button.quiet", { onclick: close, "data-key": "close" }, underWay ? "Cancel" : "Close")),
    ),
    error ? errorNotice(error) : table && figures(table),
    underWay && h("progress", { "aria-label": "Timing" }),
  );
}

function figures({ cells: [titles, ...rows], notes }) {
  const row = (tag) => (cells) => h("tr", ...cells.map((cell, place) => h(place ? `${tag}.number` : tag, cell)));
  return h(
    "div.scroll",
    h("table.tiers", h("thead", row("th")(titles)), h("tbody", rows.map(row("td")))),
    notes.map((note) => h("p.hint", note)),
  );
}
