// How mxjit reads the formula: typeset, with each symbol's role and shape, and any error or guess.

import { coalesced, errorOf, post } from "./api.js";
import { $, fill, h, math } from "./dom.js";
import { point, spanOf } from "./pointing.js";
import { order, state, update, watch } from "./store.js";
import { errorNotice, warning } from "./widgets.js";

const MOST_SYMBOLS = 40;

export function startReading() {
  watch(["formula", "options", "data", "test"], coalesced(read));
  watch(["reading", "view"], draw);
}

/** Whether an error belongs beside the data, rather than under the formula. */
export const concernsData = (error) => !error.marks?.length && !["formula error", "shape error"].includes(error.kind);

async function read() {
  const asked = order();
  if (!asked.formula.trim()) return update({ reading: null });
  const answer = await post("api/reading", asked).catch((thrown) => ({ error: errorOf(thrown) }));
  update({ reading: { ...answer, formula: asked.formula } });
}

function draw() {
  const { reading } = state;
  // While the text is unreadable, the last reading stays, faded, so that the page does not jump at each keystroke.
  $("reading").classList.toggle("stale", Boolean(reading && !reading.math));
  if (!reading) {
    fill($("typeset"), h("p.hint", "The formula appears here as mxjit reads it."));
    fill($("symbols"));
  } else if (reading.math) {
    fill($("typeset"), coloured(math(reading.math), reading.symbols));
    // A layer's own parameters are not written anywhere, and there may be dozens.
    const shown = reading.symbols
      .filter(({ spans, role }) => spans.length || role !== "parameter")
      .slice(0, MOST_SYMBOLS);
    const more = reading.symbols.length - shown.length;
    fill($("symbols"), shown.map(chip), more > 0 && h("li.hint", `and ${more} more, under “How it is read”`));
  }
  fill($("formula-notes"), reading && notes(reading));
}

function coloured(typeset, symbols) {
  const roles = new Map(symbols.flatMap(({ spans, role }) => spans.map((span) => [String(span), role])));
  for (const element of typeset.querySelectorAll("[data-start]")) {
    const role = roles.get(String(spanOf(element)));
    if (role) element.dataset.role = role;
  }
  return typeset;
}

function chip({ name, role, shape: sizes, column, spans }) {
  const isAssumed = Object.hasOwn(state.reading.assumed, name) && sizes?.length > 0;
  const kind = !sizes ? role : sizes.length ? `${role} [${sizes.join("×")}]` : `scalar ${role}`;
  const facts = [kind, isAssumed && "assumed", column !== name && column];
  const pointing = { onpointerenter: () => point(spans), onpointerleave: () => point([]) };
  return h("li", { "data-role": role, ...pointing }, h("b", name), facts.filter(Boolean).join(" · "));
}

function notes({ error, guesses = [], explanation, explicit }) {
  const isHere = error && (!concernsData(error) || state.view === "inspect");
  const quiet = guesses.filter((guess) => !guess.warn).length;
  const summary = `How it is read${quiet ? `, with ${quiet} ${quiet > 1 ? "guesses" : "guess"}` : ""}`;
  return [
    isHere && errorNotice(error),
    guesses.filter((guess) => guess.warn).map((guess) => warning(guess.text)),
    explanation && fold("explanation", summary, explanation),
    explicit && fold("explicit", "As explicit text, which needs no guess", explicit),
  ];
}

function fold(id, summary, text) {
  return h("details.fold", { id, open: $(id)?.open }, h("summary", summary), h("pre", { tabindex: 0 }, text));
}
