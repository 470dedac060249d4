// Questions to a run's model: derived quantities, inverse prediction, a test against another run, and a forecast.

import { address, errorOf, get } from "./api.js";
import { fill, h } from "./dom.js";
import { downloadButton } from "./downloads.js";
import { count, lines } from "./format.js";
import { state } from "./store.js";
import { errorNotice, grid, warning } from "./widgets.js";

const TITLES = {
  derive: "Derived quantities",
  invert: "Inverse prediction",
  against: "Test against the simpler run",
  covariance: "Covariance",
  forecast: "Forecast",
};

/** `own` says how to read the run's own file, which a forecast goes on from. */
export function questions(run, own) {
  const { is_exact: isExact, is_series: isSeries } = run.report;
  if (!isExact && !isSeries) return null;
  const text = (name, tag, placeholder) => h(tag, { name, placeholder, rows: 1, spellcheck: "false" });
  const field = (label, input, hint) => h("label.field", label, input, h("span.hint", hint));
  const tick = (label, name) => h("label.tick", h("input", { type: "checkbox", name, value: "true" }), label);
  const others = h("select", { name: "against" });
  const fields = [
    isExact && [
      field("Derive", text("derive", "textarea", "ln(2)/k"), "Formulas in the parameters, one to a line."),
      field("Invert", text("invert", "textarea", "VALUE"), "Results to find the input for, one to a line."),
      field("Given", text("given", "textarea", "COLUMN=VALUE"), "The other inputs, for Invert."),
      field("Test against", others, "A simpler run on the same rows, which this one contains."),
    ],
    isSeries && field("Forecast", text("steps", "input", "STEPS"), "How many steps after the last row."),
    isExact && field("Level", text("level", "input", "0.95"), "Of the intervals."),
  ];
  const ticks = isExact && [tick("Values to invert are noisy readings", "measured"), tick("Covariance", "covariance")];
  const form = h("form", { onsubmit: ask }, h("div.asked", fields), h("div.actions", h("button", "Ask"), ticks));
  const outcome = h("div.answers", { "aria-live": "polite" });
  let last = null;

  function listOthers() {
    const chosen = others.value;
    const done = state.runs.filter((each) => each.id !== run.id && each.outcome && each.outcome.solver !== "adam");
    const option = ({ id, formula }) => h("option", { value: id, selected: `${id}` === chosen }, `${id}: ${formula}`);
    fill(others, h("option", { value: "" }, "None"), done.map(option));
  }

  async function ask(event) {
    event.preventDefault();
    const query = (last = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, lines(value)])));
    if (query.steps?.length) Object.assign(query, own);
    try {
      const found = await get(`api/runs/${run.id}/answers`, query);
      if (query === last) fill(outcome, answers(found, address(`api/runs/${run.id}/forecast.csv`, query)));
    } catch (thrown) {
      if (query === last) fill(outcome, errorNotice(errorOf(thrown)));
    }
  }

  return h("details.fold.questions", { ontoggle: listOthers }, h("summary", "Ask the model"), form, outcome);
}

function answers({ tables, doubts }, forecastPath) {
  const notes = h("div");
  const table = ([name, { columns, cells, rows }]) =>
    h(
      "div.numbers",
      h("h3", TITLES[name]),
      grid(TITLES[name], columns, cells),
      rows > cells.length && h("p.hint", `and ${count(rows - cells.length)} more`),
      name === "forecast" && h("div.actions", downloadButton("Whole forecast", forecastPath, "forecast.csv", notes)),
    );
  const found = Object.entries(tables).map(table);
  return [doubts.map(warning), found.length ? found : h("p.hint", "Fill in a field first."), notes];
}
