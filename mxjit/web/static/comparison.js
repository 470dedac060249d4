// The table of runs, newest first.

import { $, fill, h } from "./dom.js";
import { count, duration, flags, oneLine, score } from "./format.js";
import { stateBadge } from "./result.js";
import { removeRun } from "./runs.js";
import { state, update, watch } from "./store.js";

const HIGHER_IS_BETTER = new Set(["accuracy", "auc", "r2"]);
// The options that decide which rows a score comes from, and what each counts for.
const SPLIT_OPTIONS = ["seed", "split", "validation", "test", "sample_weight", "read"];

let drawn;

export function startComparison() {
  watch(["runs", "details"], () => {
    if (drawn?.runs === state.runs && drawn.selected === state.details?.id) return;
    drawn = { runs: state.runs, selected: state.details?.id };
    $("comparison").hidden = !state.runs.length;
    // A button that is replaced while it is pressed loses its click.
    const next = table(state.runs);
    if (!next.isEqualNode($("runs").firstChild)) fill($("runs"), next);
  });
}

function table(runs) {
  const metrics = Object.assign({}, ...runs.map((run) => run.outcome?.metrics));
  const words = ["run", "formula", "data", "solver", "scored on"].map((title) => h("th", { scope: "col" }, title));
  const numbers = [...Object.values(metrics), "parameters", "time"].map((title) =>
    h("th.number", { scope: "col" }, title),
  );
  const head = h("tr", words, numbers, h("th", h("span.unseen", "actions")));
  return h(
    "table.runs",
    h("thead", head),
    h(
      "tbody",
      runs.toReversed().map((run) => row(run, runs, Object.keys(metrics))),
    ),
  );
}

function row(run, runs, metrics) {
  const { id, outcome } = run;
  const act = (label, action) => {
    const onclick = (event) => (event.stopPropagation(), action());
    return h("button.quiet", { onclick, "data-key": `${label} ${id}`, "aria-label": `${label} run ${id}` }, label);
  };
  const scoreCell = (name) => {
    const value = outcome?.scores[0].model[name];
    return h("td.number", value !== undefined && h(isBest(run, runs, name) ? "mark" : "span", score(name, value)));
  };
  return h(
    "tr",
    { "aria-current": id === state.details?.id && "true", onclick: () => show(id) },
    h("td", h("button.quiet", { "data-key": `Show ${id}`, "aria-label": `Show run ${id}` }, String(id))),
    h(
      "td",
      h("code.clipped", { title: run.formula }, oneLine(run.formula)),
      h("div.hint.clipped", flags({ ...chosen(run.options), target: [] })),
    ),
    h("td", h("div.clipped", run.name), h("div.hint.clipped", outcome?.target)),
    h(
      "td",
      run.state === "done" ? outcome.solver : stateBadge(run),
      outcome?.solver === "adam" && h("div.hint", outcome.backend),
    ),
    h("td", outcome && [outcome.scores[0].part, h("div.hint", `${count(outcome.scores[0].rows)} rows`)]),
    metrics.map(scoreCell),
    h("td.number", outcome && count(outcome.parameters)),
    h("td.number", outcome && duration(outcome.seconds)),
    h(
      "td.number",
      act("Edit", () => edit(run)),
      act("Remove", () => removeRun(id)),
    ),
  );
}

/** A default is no news. */
function chosen(options) {
  const standard = (name) => state.setup.options.find((option) => option.name === name).default;
  return Object.fromEntries(Object.entries(options).filter(([name, texts]) => String(texts) !== standard(name)));
}

function show(id) {
  update({ run: id });
  $("result").scrollIntoView({ block: "nearest" });
}

function edit({ formula, options, data, name, test }) {
  update({ formula, options: chosen(options), test, data: { id: data, name, credit: state.credits[data] } });
  $("formula").focus();
}

function isBest(run, runs, metric) {
  const signed = (each) => (each.outcome.scores[0].model[metric] ?? NaN) * (HIGHER_IS_BETTER.has(metric) ? 1 : -1);
  const rivals = runs.filter((each) => each.outcome && contest(each) === contest(run)).map(signed);
  return rivals.some((each) => each < signed(run)) && !rivals.some((each) => each > signed(run));
}

function contest({ data, test, options, outcome }) {
  const [{ part, rows }] = outcome.scores;
  return JSON.stringify([data, test, outcome.target, part, rows, SPLIT_OPTIONS.map((name) => options[name])]);
}
