// The selected run: its progress while it trains, and then its report.

import { lossChart } from "./chart.js";
import { $, announce, fill, h } from "./dom.js";
import { count, duration, oneLine } from "./format.js";
import { report } from "./report.js";
import { isActive, stopRun } from "./runs.js";
import { state, watch } from "./store.js";
import { errorNotice } from "./widgets.js";

const STATES = { running: "Training", stopping: "Stopping", done: "Done", stopped: "Stopped", failed: "Failed" };

// The card is built once for each state of a run. In between only its figure changes, so focus and scrolling stay.
let built;
let figure;

export const stateBadge = (run) => h("span.badge", { "data-state": run.state }, STATES[run.state]);

export function startResult() {
  watch(["details"], () => {
    const run = state.details;
    const key = run ? `${run.began} ${run.state}` : "none";
    if (key !== built) build(run);
    built = key;
    if (run) drawFigure(run);
  });
}

function build(run) {
  if (!run) return fill($("result"), welcome());
  figure = h("figure");
  const body = run.report ? report(run, figure) : isActive(run) ? figure : ending(run);
  fill($("result"), heading(run), body);
  announce(`Run ${run.id}: ${STATES[run.state]}`);
}

function welcome() {
  return h(
    "div.welcome",
    h("img", { src: "static/welcome.svg", alt: "", width: 240, height: 120 }),
    h("p", h("b", "Click Train to fit the formula to the data.")),
    h("p.hint", "The scores, the parameters and the plots appear here."),
    h("p.hint", h("kbd", "Ctrl"), " + ", h("kbd", "Enter"), " trains from anywhere on the page."),
  );
}

function heading(run) {
  const outcome = run.outcome;
  const stop = { onclick: () => stopRun(run.id), disabled: run.state === "stopping" };
  return h(
    "div.heading",
    h("h2", `Run ${run.id}`),
    stateBadge(run),
    h("code.hint.clipped", { title: run.formula }, oneLine(run.formula)),
    outcome && h("span.hint.actions", duration(outcome.seconds)),
    isActive(run) && h("span.actions", h("button.stop", stop, "Stop")),
  );
}

function ending(run) {
  return run.error ? errorNotice(run.error) : h("p.hint", "This run was stopped before it had a model.");
}

function drawFigure(run) {
  if (isActive(run)) return fill(figure, progress(run.progress));
  if (figure.querySelector("img")) return;
  const picture =
    run.plot && h("img.plot", { src: `api/runs/${run.id}/plot.svg?${run.began}`, alt: "The fit's plots" });
  fill(figure, picture || (run.error ? errorNotice(run.error) : !run.ended && h("p.hint.drawing", "Drawing…")));
}

function progress(now) {
  const text = now ? `Epoch ${count(Math.floor(now.epoch))} of at most ${count(now.epochs)}` : "Compiling and fitting…";
  const bar = h("progress", { max: now?.epochs, value: now?.epoch, "aria-label": "Progress" });
  return [h("div.progress", h("span", text), bar), now && lossChart(now.curves, figure.clientWidth || 600)];
}
