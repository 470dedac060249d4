// Starts each part of the page. They meet only in the store.

import { errorOf, get } from "./api.js";
import { startClicks, startTabs, startTheme } from "./chrome.js";
import { startComparison } from "./comparison.js";
import { startData } from "./data.js";
import { $, fill } from "./dom.js";
import { startEditor } from "./editor.js";
import { currentExample, openExample, startExamples } from "./examples.js";
import { startInputs } from "./inputs.js";
import { startInspect } from "./inspect.js";
import { startLaunch } from "./launch.js";
import { startOptions } from "./options.js";
import { startPointing } from "./pointing.js";
import { startReading } from "./reading.js";
import { startResult } from "./result.js";
import { startRuns } from "./runs.js";
import { state, update } from "./store.js";
import { startTiming } from "./timing.js";
import { errorNotice } from "./widgets.js";

startTheme();
startTabs();
startClicks();
try {
  update({ setup: await get("api/setup") });
  if (state.formula === null) await openExample(currentExample());
  update({ formula: state.formula ?? "" });
  const forFormula = [startPointing, startEditor, startReading, startExamples];
  const forTraining = [startData, startInputs, startOptions, startLaunch, startRuns, startResult, startComparison];
  for (const start of [...forFormula, ...forTraining, startInspect, startTiming]) start();
} catch (thrown) {
  fill($("trouble"), errorNotice(errorOf(thrown)));
}
