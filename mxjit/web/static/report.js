// A finished run: scores beside the baseline, the parameters, and what can be taken away.

import { h, math } from "./dom.js";
import { downloadButton } from "./downloads.js";
import { count, counted, score } from "./format.js";
import { prediction } from "./prediction.js";
import { questions } from "./questions.js";
import { copyButton, grid, warning } from "./widgets.js";

/** `figure` is the place of the plot, which comes a moment later. */
export function report(run, figure) {
  const { fitted, warnings, notes, summary, has_panels: hasPanels } = run.report;
  return [
    warnings.map(warning),
    headline(run.report),
    fitted &&
      h("div.typeset.fitted", { tabindex: 0, role: "region", "aria-label": "The fitted formula" }, math(fitted.math)),
    h("div.findings", { "data-beside": !hasPanels }, figure, h("div.tables", parameters(run.report), scores(run.report))),
    notes.length > 0 &&
      h(
        "ul.notes.hint",
        notes.map((note) => h("li", note)),
      ),
    takeaway(run),
    prediction(run),
    questions(run, { data: run.data, read: run.options.read }),
    leftOut(run.report.dropped_rows),
    h("details.fold", h("summary", "The whole summary"), h("pre", { tabindex: 0 }, summary)),
  ];
}

/** The first of the scores is from the rows that were held out most strictly. */
function headline({ outcome, baseline, dropped }) {
  const [first] = outcome.scores;
  const tile = ([name, title]) =>
    h(
      "div.tile",
      h("dt", title),
      h("dd.value", score(name, first.model[name])),
      name !== "loss" && h("dd.hint", `baseline ${score(name, first.baseline[name])}`),
    );
  const rows =
    first.part === "cross-validation"
      ? `${counted(first.rows, "row")}, cross-validated`
      : counted(first.rows, `${first.part} row`);
  return h(
    "div.headline",
    h("dl", Object.entries(outcome.metrics).map(tile)),
    h(
      "p.hint",
      baseline
        ? `Predicting ${outcome.target} on ${rows}. The baseline always predicts ${baseline}.`
        : `The loss on ${rows}. It needs no target.`,
    ),
    dropped.map((text) => h("p.hint", text)),
  );
}

function scores({ outcome }) {
  const names = Object.keys(outcome.metrics);
  const row = ({ part, rows, model }) => [part, count(rows), ...names.map((name) => score(name, model[name]))];
  return h(
    "div.numbers",
    grid("Scores", ["scored on", "rows", ...Object.values(outcome.metrics)], outcome.scores.map(row)),
  );
}

function parameters({ parameters: { columns, cells, rows }, statistics }) {
  return h(
    "div.numbers.parameters",
    grid("Parameters", columns, cells),
    rows > cells.length && h("p.hint", `and ${count(rows - cells.length)} more, in the model file`),
    statistics.map((line) =>
      h(
        "p.hint.statistics",
        line
          .trim()
          .split("   ")
          .map((each) => h("span", each)),
      ),
    ),
  );
}

function leftOut(found) {
  if (!found) return null;
  const { columns, cells, rows } = found;
  const more = rows > cells.length && h("p.hint", `and ${count(rows - cells.length)} more`);
  return h("details.fold", h("summary", "The rows left out"), grid("Rows left out", columns, cells), more);
}

function takeaway(run) {
  const notes = h("div", { "aria-live": "polite" });
  const file = (label, name, query = "") => downloadButton(label, `api/runs/${run.id}/${name}${query}`, name, notes);
  const read = (run.options.read ?? []).map((each) => ["read", each]);
  const own = `?${new URLSearchParams([["data", run.data], ...read])}`;
  const command = h("code", run.command);
  return h(
    "div.part",
    h(
      "div.heading",
      h("h3", "Download"),
      file("Model", "model.mxjit"),
      file("PyTorch script", "model.py"),
      file("Predictions", "predictions.csv", own),
      run.report.has_residuals && file("Residuals", "predictions.csv", `${own}&residuals=true`),
      file("Plot", "plot.svg"),
    ),
    notes,
    h("div.command", command, copyButton("Copy command", command)),
  );
}
