// Predictions of a run's model for a second file.

import { address, errorOf, get, upload } from "./api.js";
import { fill, h } from "./dom.js";
import { downloadButton } from "./downloads.js";
import { counted, lines } from "./format.js";
import { state } from "./store.js";
import { errorNotice, fileButton, grid, warning } from "./widgets.js";

export function prediction(run) {
  const outcome = h("div.predicted", { "aria-live": "polite" });
  const read = h("textarea", { rows: 1, placeholder: "KEY=VALUE", spellcheck: "false", onchange: () => predict(last) });
  let last = null;
  async function predict(file) {
    last = file;
    fill(outcome, h("p.hint", `Predicting ${file.name}…`));
    try {
      const query = { data: (await upload(file, state.setup.limits)).id, read: lines(read.value) };
      const found = await get(`api/runs/${run.id}/predictions`, query);
      if (file === last) fill(outcome, preview(found, address(`api/runs/${run.id}/predictions.csv`, query)));
    } catch (thrown) {
      if (file === last) fill(outcome, errorNotice(errorOf(thrown)));
    }
    options.hidden = false;
  }
  const field = h("label.field", "read", read, h("span.hint", "Options of the reader for this file, one to a line."));
  const options = h("details.fold", { hidden: true }, h("summary", "Options"), field);
  const advice = h("span.hint", "It needs the same input columns.");
  return h(
    "div.part.prediction",
    h("div.heading", h("h3", "Predict"), fileButton("Choose a second file", predict), advice),
    outcome,
    options,
  );
}

function preview({ name, rows, columns, cells, given, doubts }, path) {
  const notes = h("div");
  const shown = rows > cells.length ? `the first ${cells.length} of ${counted(rows, "row")}` : counted(rows, "row");
  return [
    doubts.map(warning),
    h(
      "div.numbers",
      grid(
        "Predictions",
        ["row", ...columns, ...given.map(({ name }) => name)],
        cells.map((row, index) => [String(index + 1), ...row, ...given.map((column) => column.cells[index])]),
      ),
    ),
    h(
      "div.heading",
      h("span.hint", h("b", name), `: ${shown}`),
      h("span.actions", downloadButton("All predictions", path, "predictions.csv", notes)),
    ),
    notes,
  ];
}
