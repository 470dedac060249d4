// The menu of example formulas. Each brings data that suits it, unless the user has brought their own.

import { download, errorOf, upload } from "./api.js";
import { $, fill, h } from "./dom.js";
import { state, update, watch } from "./store.js";
import { errorNotice } from "./widgets.js";

export function startExamples() {
  const { examples } = state.setup;
  const groups = [...new Set(examples.map((example) => example.group))];
  const choice = (example) => h("option", { value: examples.indexOf(example) }, example.title);
  const group = (label) => h("optgroup", { label }, examples.filter((example) => example.group === label).map(choice));
  const menu = $("examples");
  fill(menu, h("option", { value: -1, disabled: true }, "Examples"), groups.map(group));
  menu.addEventListener("change", () => {
    const example = examples[menu.value];
    if (state.data && !state.data.credit) update({ formula: example.formula });
    else openExample(example);
  });
  watch(["formula"], () => (menu.value = examples.findIndex((example) => example.formula === state.formula)));
}

/** The example whose formula is in the box, or else the first. */
export function currentExample() {
  const { examples } = state.setup;
  return examples.find((example) => example.formula === state.formula) ?? examples[0];
}

let wanted = null;

export async function openExample(example) {
  wanted = example;
  try {
    const file = new File([await download(`examples/${example.file}`)], example.file);
    const data = { ...(await upload(file, state.setup.limits)), credit: example.credit };
    const credits = { ...state.credits, [data.id]: data.credit };
    if (wanted === example) update({ formula: example.formula, options: example.options, data, test: null, credits });
  } catch (thrown) {
    fill($("data-notes"), errorNotice(errorOf(thrown)));
  }
}
