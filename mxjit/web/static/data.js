// The data: choosing or dropping a file, its preview, and the target.

import { coalesced, errorOf, get, upload } from "./api.js";
import { $, announce, fill, h } from "./dom.js";
import { downloadButton } from "./downloads.js";
import { currentExample, openExample } from "./examples.js";
import { counted } from "./format.js";
import { isUnused } from "./inputs.js";
import { inForce, setOption, state, update, watch } from "./store.js";
import { errorNotice, fileButton, warning } from "./widgets.js";

// The server's description of the file, and what it was asked for.
let preview = null;
let previewed = null;
let drawn;
let offered;
let revealed;

export function startData() {
  watch(["data", "options"], coalesced(load));
  watch(["reading"], markColumns);
  $("target").addEventListener("change", () => setOption("target", $("target").value));
  acceptDrops();
}

async function choose(file) {
  $("data-facts").textContent = `Reading ${file.name}…`;
  try {
    const data = await upload(file, state.setup.limits);
    // An example's options are about its own columns. A test file and the reader's options go with their file.
    const { read, ...others } = state.options;
    const isOther = state.data && state.data.id !== data.id;
    update({ data, view: "train", ...(isOther && { options: state.data.credit ? {} : others, test: null }) });
  } catch (thrown) {
    draw();
    fill($("data-notes"), errorNotice(errorOf(thrown)));
  }
}

const wish = ({ data, options }) => JSON.stringify([data, options.read]);

async function load() {
  const { data, options } = state;
  const wanted = wish(state);
  if (wanted !== previewed) {
    previewed = wanted;
    let error = null;
    try {
      preview = data && (await get(`api/files/${data.id}`, { read: options.read }));
    } catch (thrown) {
      preview = null;
      if (thrown.status === 404) return data.credit ? reopen() : forget(thrown);
      // Given a formula, the same error comes with its reading.
      error = !state.formula.trim() && errorOf(thrown);
    }
    if (preview) announce(`${preview.name}: ${counted(preview.rows, "row")}`);
    fill($("data-notes"), error && errorNotice(error), preview?.doubts.map(warning));
  }
  draw();
}

/** The server no longer has the file. */
function forget(thrown) {
  previewed = wish({ ...state, data: null });
  update({ data: null, test: null });
  fill($("data-notes"), errorNotice(errorOf(thrown)));
}

/** The server was restarted, and an example can be had again. */
function reopen() {
  previewed = null;
  const example = state.setup.examples.find(({ file }) => file === state.data.name);
  return openExample({ ...example, formula: state.formula, options: state.options });
}

function draw() {
  const { data } = state;
  const size = preview && `${counted(preview.rows, "row")}, ${counted(preview.columns.length, "column")}`;
  fill($("data-facts"), data && h("b", data.name), size && ` ${size}`);
  if (drawn !== previewed) {
    drawn = previewed;
    update({ headers: (preview?.columns ?? []).map(({ name }) => name) });
    const clear = h("button.quiet", { onclick: () => update({ data: null, test: null, options: {} }) }, "Clear");
    fill($("data-actions"), data && [clear, fileButton("Choose a file", choose, { "data-key": "choose" })]);
    fill($("preview"), data ? preview && [table(preview), data.credit && credit(data)] : invitation());
  }
  markColumns();
}

function invitation() {
  return h(
    "div.invitation",
    h("p", h("b", "Drop a file here")),
    h("p.hint", `CSV, Excel or Parquet, up to ${state.setup.limits.upload_bytes / 1e6} MB`),
    h(
      "div.actions",
      fileButton("Choose a file", choose),
      h("button", { onclick: () => openExample(currentExample()) }, "Take an example"),
    ),
  );
}

function credit({ name, credit: text }) {
  const button = downloadButton(name, `examples/${name}`, name, $("data-notes"));
  button.classList.add("link");
  return h("p.hint.credit", text, " ", button);
}

function table({ columns, cells }) {
  const shown = columns.slice(0, cells[0].length);
  // The menu below does the same for the keyboard.
  const header = ({ name, kind }) =>
    h(
      "th",
      { scope: "col", onclick: () => setOption("target", name) },
      h("span.name", name),
      h("span.kind", { "data-kind": kind }, kind),
    );
  const row = (texts) =>
    h(
      "tr",
      texts.map((text, index) => h("td", { "data-kind": shown[index].kind }, text)),
    );
  const grid = h("table.preview", h("thead", h("tr", shown.map(header))), h("tbody", cells.map(row)));
  return h("div.scroll", { tabindex: 0, role: "region", "aria-label": "The first rows" }, grid);
}

function drawTargets(implied) {
  const chosen = inForce("target").join(", ");
  const names = [...new Set([...state.headers, chosen].filter(Boolean))];
  const unchosen = chosen ? "The left side" : implied.length ? `${implied.join(", ")} (the left side)` : "Choose a column";
  $("target").disabled = !preview;
  // Redrawing would close the menu under the user's hand.
  const wanted = JSON.stringify([names, chosen, unchosen]);
  if (wanted === offered) return;
  offered = wanted;
  const choice = (name) => h("option", { value: name, selected: name === chosen }, name);
  fill($("target"), h("option", { value: "" }, unchosen), names.map(choice));
}

/** Show what the formula makes of each column. */
function markColumns() {
  const { fates = {}, target = [] } = state.reading ?? {};
  drawTargets(target);
  for (const row of $("preview").querySelectorAll("tr")) {
    for (const cell of row.cells) {
      const { name } = preview?.columns[cell.cellIndex] ?? {};
      const fate = Object.hasOwn(fates, name) ? fates[name] : "";
      cell.dataset.use = target.includes(name) ? "target" : isUnused(fate) ? "none" : "";
      if (cell.tagName === "TH") cell.title = `${fate && `${name}: ${fate}\n`}Click to predict this column`;
    }
  }
  revealTarget();
}

function revealTarget() {
  const header = $("preview").querySelector("th[data-use=target]");
  // The columns change their widths as they are marked, so it is not enough to do this once for each header.
  const place = header && `${drawn} ${header.cellIndex} ${header.offsetLeft}`;
  if (header && place !== revealed) {
    const frame = header.closest(".scroll");
    const [left, right] = [header.offsetLeft, header.offsetLeft + header.offsetWidth];
    frame.scrollLeft = Math.min(left, Math.max(frame.scrollLeft, right - frame.clientWidth));
  }
  revealed = place;
}

function acceptDrops() {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  document.addEventListener("dragenter", (event) => ($("drop").hidden = !hasFiles(event)));
  document.addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
  $("drop").addEventListener("dragleave", () => ($("drop").hidden = true));
  document.addEventListener("drop", (event) => {
    $("drop").hidden = true;
    if (!hasFiles(event)) return;
    event.preventDefault();
    choose(event.dataTransfer.files[0]);
  });
}
