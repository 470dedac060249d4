// Times the formula's module, or its training step, on each tier.

import { errorOf, stream } from "./api.js";
import { $, announce, fill, h } from "./dom.js";
import { order, state, watch } from "./store.js";
import { errorNotice } from "./widgets.js";

let underWay = null;

export function startTiming() {
  $("time").addEventListener("click", () => time(false));
  $("time-step").addEventListener("click", () => time(true));
  watch(["formula", "options", "data", "stabilize"], close);
}

function close() {
  underWay?.abort();
  $("timing").hidden = true;
}

async function time(training) {
  if (underWay) return;
  const { signal } = (underWay = new AbortController());
  const { stabilize } = state;
  let [table, error] = [null, null];
  $("timing").hidden = false;
  draw(training, table, error);
  try {
    for await (const line of stream("api/timings", { ...order(), training, stabilize }, signal)) {
      draw(training, (table = line.table ?? table), (error = line.error));
    }
  } catch (thrown) {
    error = errorOf(thrown);
  }
  underWay = null;
  draw(training, table, error);
  if (!signal.aborted) announce("The timing is done");
}

function draw(training, table, error) {
  const batch = [state.options.batch_size ?? 32].flat()[0];
  const subject = training ? "One Adam step" : "The module beside its exported script,";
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
