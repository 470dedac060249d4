// What frames the page: the two views, light or dark, and how buttons take clicks.

import { $ } from "./dom.js";
import { state, update, watch } from "./store.js";

const VIEWS = ["train", "inspect"];
const THEME_KEY = "mxjit-theme";

export function startTabs() {
  VIEWS.forEach((view, place) => {
    const [tab, other] = [$(`tab-${view}`), $(`tab-${VIEWS[1 - place]}`)];
    tab.addEventListener("click", () => update({ view }));
    tab.addEventListener("keydown", ({ key }) => {
      if (key !== "ArrowLeft" && key !== "ArrowRight") return;
      other.click();
      other.focus();
    });
  });
  watch(["view"], () => {
    document.body.dataset.view = state.view;
    for (const view of VIEWS) {
      $(`${view}-view`).hidden = view !== state.view;
      $(`tab-${view}`).setAttribute("aria-selected", view === state.view);
      $(`tab-${view}`).tabIndex = view === state.view ? 0 : -1;
    }
  });
}

/** A double click is one click. Its second half would start another run, or remove the row that has moved up. */
export function startClicks() {
  const swallow = (event) => event.detail > 1 && event.target.closest("button") && event.stopPropagation();
  document.addEventListener("click", swallow, { capture: true });
}

/** The page follows the system, until the button is used. */
export function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const opposite = () => (document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  let chosen = stored((storage) => storage.getItem(THEME_KEY));
  function apply() {
    document.documentElement.dataset.theme = chosen ?? (system.matches ? "dark" : "light");
    $("theme").textContent = opposite() === "dark" ? "Dark" : "Light";
    $("theme").setAttribute("aria-label", `Switch to the ${opposite()} theme`);
  }
  $("theme").addEventListener("click", () => {
    chosen = opposite();
    stored((storage) => storage.setItem(THEME_KEY, chosen));
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}

function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // storage may be switched off
  }
}
