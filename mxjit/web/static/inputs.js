// Which columns the formula's inputs read: a menu for a scalar, and a tick for each column of the feature vector.

import { $, fill, h } from "./dom.js";
import { counted } from "./format.js";
import { inForce, setOption, state, watch } from "./store.js";

let drawn;
// Once one candidate has a column the others are parameters, but their menus stay: a formula may have several inputs.
let asked = { candidates: [] };

export function startInputs() {
  watch(["reading", "headers"], draw);
}

export const isUnused = (fate) => /^(left out|not used)/.test(fate);

/** The symbols in this role that have found no column. */
export const unmatched = (wanted) =>
  (state.reading?.symbols ?? []).filter(({ role, column }) => role === wanted && column === null);

const mappings = () => new Map(inForce("columns").map((line) => line.split(/=(.*)/s, 2).map((part) => part.trim())));

function draw() {
  const { error, math, formula, candidates = [], menus = [] } = state.reading ?? {};
  // Half-typed text has no symbols, and the controls should not blink at each keystroke.
  if (state.headers.length && error && !math) return;
  if (candidates.length || formula !== asked.formula) asked = { formula, candidates };
  const mapped = mappings();
  const scalars = [...new Set([...mapped.keys(), ...menus, ...asked.candidates])].sort();
  const ticked = features();
  const wanted = JSON.stringify([state.headers, scalars, [...mapped], ticked]);
  if (wanted === drawn) return;
  drawn = wanted;
  fill($("inputs"), state.headers.length > 0 && [scalars.map((name) => menu(name, mapped)), ticked && ticks(ticked)]);
}

function menu(name, mapped) {
  const chosen = mapped.get(name);
  function choose({ target: { value } }) {
    const pairs = [...new Map([...mappings(), [name, value]])].filter(([, header]) => header);
    setOption("columns", pairs.map((pair) => pair.join("=")));
  }
  const headers = [...new Set([...state.headers, chosen].filter(Boolean))];
  return h(
    "label.target",
    h("span", "Input ", h("code", name)),
    h(
      "select",
      { onchange: choose, "data-key": `input ${name}` },
      h("option", { value: "" }, "Automatic"),
      headers.map((header) => h("option", { value: header, selected: header === chosen }, header)),
    ),
  );
}

/** The columns that the feature vector holds and could hold, or null where ticks cannot say it. */
function features() {
  const { fates = {}, target = [] } = state.reading ?? {};
  const given = inForce("features").flatMap((line) => line.split(",").map((name) => name.trim()));
  const hasVector = Object.keys(fates).length > 0 && unmatched("input").some(({ shape }) => shape?.length === 1);
  // A window reads the target too, and the option takes a comma for the end of a name.
  const isPlain = !inForce("window").length && !state.headers.some((header) => header.includes(","));
  if (!isPlain || !(hasVector || given.length)) return null;
  const offered = [...new Set([...state.headers.filter((header) => !target.includes(header)), ...given])];
  const isHeld = (header) => Object.hasOwn(fates, header) && !isUnused(fates[header]);
  return { offered, held: given.length ? given : offered.filter(isHeld) };
}

function ticks({ offered, held }) {
  const choose = () => {
    const ticked = [...$("inputs").querySelectorAll("input:checked")];
    setOption("features", ticked.map(({ value }) => value));
  };
  const tick = (header) => {
    const checked = held.includes(header);
    const box = { type: "checkbox", value: header, checked, onchange: choose, "data-key": `feature ${header}` };
    return h("label.check", h("input", { ...box, disabled: checked && held.length === 1 }), header);
  };
  const reset = { onclick: () => setOption("features", []), "data-key": "automatic" };
  return h(
    "details.fold",
    { open: $("inputs").querySelector("details")?.open },
    h("summary", `Features: ${held.length} of ${counted(offered.length, "column")}`),
    h("div.features", offered.map(tick), h("button.quiet", reset, "Automatic")),
  );
}
