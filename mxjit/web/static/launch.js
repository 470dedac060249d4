// The Train button, and the line under it that says what a click would do or why it cannot.

import { errorOf, post } from "./api.js";
import { $, fill, h } from "./dom.js";
import { counted } from "./format.js";
import { unmatched } from "./inputs.js";
import { concernsData } from "./reading.js";
import { follow } from "./runs.js";
import { inForce, order, state, update, watch } from "./store.js";
import { errorNotice } from "./widgets.js";

const SOLVERS = { adam: "Adam", lstsq: "linear least squares", lbfgs: "L-BFGS", lm: "Levenberg–Marquardt" };

export function startLaunch() {
  $("train").addEventListener("click", train);
  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat) train();
  });
  watch(["reading", "data", "headers"], drawPlan);
}

let isStarting = false;

async function train() {
  if (isStarting) return;
  isStarting = true;
  update({ view: "train" });
  fill($("plan"), h("p.hint", "Starting…"));
  try {
    follow(await post("api/runs", order()));
    drawPlan();
    $("result").scrollIntoView({ block: "nearest" });
  } catch (thrown) {
    const error = errorOf(thrown);
    drawPlan();
    if (state.reading && error.text === state.reading.error?.text && !concernsData(error)) $("formula").focus();
    else fill($("plan"), errorNotice(error));
  }
  isStarting = false;
}

function drawPlan() {
  const { error, solver, loss, parameters } = state.reading ?? {};
  $("train").classList.toggle("idle", !solver || Boolean(error));
  const plan = solver && `${counted(parameters, "parameter")}, by ${SOLVERS[solver]}, minimising ${loss}.`;
  const step = error && nextStep(error);
  if (step) fill($("plan"), h("p.step", step));
  else if (error) fill($("plan"), concernsData(error) ? errorNotice(error) : h("p.hint", "The formula has an error."));
  else fill($("plan"), h("p.hint", plan || (state.reading ? "Training needs data." : "Training needs a formula.")));
}

/** A column that is not chosen yet is no mistake. */
function nextStep({ kind, help }) {
  if (!state.headers.length) return null;
  if (state.reading.candidates?.length) return "Choose a column for each symbol that is an input. The rest are fitted.";
  if (kind === "data error" && !inForce("target").length && unmatched("result").length)
    return "Choose the column to predict: click its header, or use the menu.";
  const open = state.reading.menus?.find((name) => help?.includes(`“Input ${name}”`));
  return open && `Choose the column that ${open} stands for.`;
}
