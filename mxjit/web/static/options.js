// The options of a run: one field for each flag of `mxjit train`.

import { errorOf, upload } from "./api.js";
import { $, fill, h } from "./dom.js";
import { flags, lines } from "./format.js";
import { inForce, setOption, state, update, watch } from "./store.js";
import { errorNotice, fileButton } from "./widgets.js";

const USUAL = [
  "features", "columns", "hidden", "epochs", "lr", "batch_size", "loss", "solver", "init", "bounds", "read", "test",
];

export function startOptions() {
  const fields = state.setup.options.map(field);
  const testFile = h("div.actions");
  const reset = h("button", { onclick: resetAll }, "Reset all");
  const advice = h("p.hint", "To repeat an option, start a new line.");
  const usual = USUAL.map((wanted) => fields.find(({ name }) => name === wanted)?.element);
  const rest = fields.map(({ element }) => element).filter((element) => !usual.includes(element));
  fill(
    $("options"),
    h("div.whole.heading", advice, reset),
    usual,
    h("details.fold", h("summary", "More options"), h("div.options", rest)),
  );
  fields.find(({ name }) => name === "test").element.append(testFile);

  watch(["options", "test"], () => {
    for (const { name, input } of fields) {
      if (input !== document.activeElement) input.value = [state.options[name] ?? []].flat().join("\n");
    }
    const remove = state.test && h("button", { onclick: () => update({ test: null }) }, `Remove ${state.test.name}`);
    fill(testFile, remove ?? fileButton("Upload a test file", chooseTest));
  });
  watch(["options", "test", "reading"], drawSummary);
}

/** The target has its own menu, outside the options. */
function resetAll() {
  const { target } = state.options;
  update({ options: target ? { target } : {}, test: null });
}

function drawSummary() {
  const { target, ...others } = Object.fromEntries(Object.keys(state.options).map((name) => [name, inForce(name)]));
  $("options-set").textContent = flags({ ...others, test: state.test?.name ?? others.test ?? [] });
  const aside = (state.reading?.aside ?? []).map(([name, text]) => flags({ [name]: text })).join(" ");
  fill($("aside"), aside ? h("p.hint", "Set aside, as they do not suit this formula or file: ", h("code", aside)) : null);
}

function field({ name, flag, metavar, help, repeats, default: standard }) {
  const input = h(repeats ? "textarea" : "input", {
    id: `option-${name}`,
    rows: repeats && 1,
    placeholder: standard ?? metavar.replace("FILE|", ""),
    spellcheck: "false",
    autocomplete: "off",
    "aria-describedby": `help-${name}`,
    oninput: () => setOption(name, repeats ? lines(input.value) : input.value.trim(), true),
  });
  const label = h("label", { for: input.id }, flag.slice("--".length).replaceAll("-", " "));
  return { name, input, element: h("div.field", label, input, h("p.hint", { id: `help-${name}` }, help)) };
}

async function chooseTest(file) {
  try {
    const test = await upload(file, state.setup.limits);
    const { test: share, ...options } = state.options;
    update({ test, options });
  } catch (thrown) {
    fill($("data-notes"), errorNotice(errorOf(thrown)));
  }
}
