// The page's state. Modules change it with `update`, and redraw when `watch` tells them to.

const KEY = "mxjit";

// What the user has chosen. It survives a reload.
const CHOSEN = {
  formula: null,
  // By option: the text of its flag, or a list of them.
  options: {},
  // The options that were typed for this very formula and file. Any other is set aside where it does not apply.
  typed: [],
  // Uploaded files, as { id, name }. An example's data also has a `credit`.
  data: null,
  test: null,
  // By id, the credit of each example's file that has been opened.
  credits: {},
  run: null,
  view: "train",
  training: true,
  stabilize: true,
  panes: [
    { stage: null, mode: "changes" },
    { stage: null, mode: "graphs" },
  ],
};

export const state = { ...CHOSEN, ...recalled(), setup: null, headers: [], reading: null, runs: [], details: null };
const watchers = [];

export function update(changes) {
  const isAnew = ["formula", "data"].some((key) => key in changes);
  Object.assign(state, isAnew && { typed: [] }, changes);
  remember();
  for (const { keys, react } of watchers) if (keys.some((key) => key in changes)) react();
}

/** Call `react` now, and whenever one of these keys is updated. */
export function watch(keys, react) {
  watchers.push({ keys, react });
  react();
}

export function setOption(name, value, isTyped = false) {
  const { [name]: _, ...others } = state.options;
  const typed = [...state.typed.filter((each) => each !== name), ...(isTyped ? [name] : [])];
  update({ options: value.length ? { ...others, [name]: value } : others, typed });
}

/** An option's texts, but for those that the last reading set aside. */
export function inForce(name) {
  const isAside = (text) => state.reading?.aside?.some((each) => each[0] === name && each[1] === text);
  return [state.options[name] ?? []].flat().filter((text) => !isAside(text));
}

/** The body of a request about the current formula. */
export function order() {
  const { formula, options, typed, data, test } = state;
  const optional = Object.keys(options).filter((name) => !typed.includes(name));
  return { formula, options, optional, data: data?.id, test: test?.id };
}

function recalled() {
  try {
    return JSON.parse(sessionStorage.getItem(KEY));
  } catch {
    return null; // storage may be switched off
  }
}

function remember() {
  try {
    sessionStorage.setItem(
      KEY,
      JSON.stringify(Object.fromEntries(Object.keys(CHOSEN).map((key) => [key, state[key]]))),
    );
  } catch {
    // The page works without it.
  }
}
