// The chat page with no server: it runs a model in this tab, and adds a panel to choose one.
import { cachedModels, open, removeModel } from "./ingot/ingot.js";
import { element } from "./markdown.js";

const SUGGESTED = ["HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"];
const PANEL = `
  <h2>Run a model in this tab</h2>
  <p>Nothing that you write leaves this device. A download is kept for next time.</p>
  <fieldset id="choices">
    <label for="source">Hugging Face name, or URL</label>
    <div class="row">
      <input id="source" list="suggested" required spellcheck="false" autocapitalize="off" autocomplete="off" />
      <button class="primary">Load</button>
    </div>
    <datalist id="suggested"></datalist>
    <div class="row">
      <select id="device" aria-label="Device">
        <option value="auto">Best device</option><option value="webgpu">WebGPU</option><option value="cpu">CPU</option>
      </select>
      <button id="browse" type="button">Open files…</button>
      <input id="files" type="file" multiple hidden />
    </div>
    <ul id="stored" aria-label="Downloaded models"></ul>
  </fieldset>
  <div id="loading" class="row" hidden>
    <label><span id="task"></span><progress id="bar"></progress></label>
    <button id="cancel" type="button">Cancel</button>
  </div>`;

const panel = element("form", [], { id: "panel", innerHTML: PANEL });
const change = element("button", ["Models"], { type: "button", hidden: true });
document.head.append(element("link", [], { rel: "stylesheet", href: "site.css" }));
document.getElementById("scroller").prepend(panel);
document.getElementById("clear").before(change);
const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
let model = null;

const sizeOf = (bytes) => (bytes < 1e9 ? `${Math.ceil(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`);
const shortName = (source) => source.split("?")[0].split("/").findLast(Boolean);

async function listStored() {
  const row = ({ source, bytes, complete }) => {
    const name = element("button", [shortName(source)], { type: "button", title: source, onclick: () => load(source) });
    const onclick = () => {
      if (model && shortName(model.name) === shortName(source)) unload(); // it may still read its files
      removeModel(source).then(listStored, (error) => (ui.notice.textContent = error.message));
    };
    const remove = element("button", ["Remove"], { type: "button", ariaLabel: `Remove ${shortName(source)}`, onclick });
    return element("li", [name, element("span", [sizeOf(bytes) + (complete ? "" : " so far")]), remove], {
      className: "row",
    });
  };
  ui.stored.replaceChildren(...(await cachedModels().catch(() => [])).map(row));
}

function showPanel(shown) {
  panel.hidden = !shown;
  ui.model.hidden = change.hidden = !model;
  ui.send.disabled = !model;
  if (shown) listStored();
  (shown ? ui.source : ui.message).focus();
}

function onProgress({ task, done, total }) {
  ui.task.textContent = `${task} · ${sizeOf(done)} of ${sizeOf(total)}`;
  ui.bar.value = total ? done / total : 0;
}

function unload() {
  model?.close();
  model = null;
  showPanel(true);
}

async function load(source) {
  const loading = new AbortController();
  unload(); // two may not fit at once
  ui.cancel.onclick = () => loading.abort();
  ui.notice.textContent = "";
  ui.task.textContent = "Starting…";
  ui.bar.removeAttribute("value");
  ui.choices.disabled = true;
  ui.loading.hidden = false;
  try {
    model = await open(source, { device: ui.device.value, onProgress, signal: loading.signal });
    ui.model.replaceChildren(new Option(`${shortName(model.name)} · ${model.device === "cpu" ? "CPU" : "WebGPU"}`));
    ui.model.title = model.hardware;
  } catch (error) {
    if (!loading.signal.aborted) ui.notice.textContent = error.message;
  }
  ui.choices.disabled = false;
  ui.loading.hidden = true;
  showPanel(!model);
}

export async function complete(request, signal) {
  if (!model) throw new Error("Load a model first.");
  return model.chat.completions.create(request, { signal });
}

// A link may suggest a model, as ?model=NAME. Only the reader starts its download.
export function connect() {
  ui.source.value = new URLSearchParams(location.search).get("model") ?? SUGGESTED[0];
  ui.suggested.append(...SUGGESTED.map((name) => new Option(name)));
  panel.onsubmit = (event) => {
    event.preventDefault();
    load(ui.source.value.trim());
  };
  ui.browse.onclick = () => ui.files.click();
  ui.files.onchange = () => {
    if (ui.files.files.length) load([...ui.files.files]);
    ui.files.value = "";
  };
  change.onclick = () => showPanel(panel.hidden);
  showPanel(true);
}
