// The worker that holds one model. A request has an id, and is answered by results or an error with the same.
import { IngotError, messageOf } from "./errors.js";
import { Files } from "./files.js";
import { Gpu } from "./gpu.js";
import { Jobs } from "./jobs.js";
import { Runtime } from "./runtime.js";
import { mountModel } from "./sources.js";
import { offerText } from "./text.js";

const MOST_THREADS = 64;
const REPORT_MILLISECONDS = 50;
// They name files, or need a thread that may wait for the GPU.
const REFUSED = [
  "name",
  "cache_folder",
  "adapters",
  "chat_template",
  "architecture",
  "mmproj",
  "image_tokens",
  "quantize",
];

/** @type {Jobs} */
let jobs;
/** @type {Map<number, import("./jobs.js").Listener>} */
const listeners = new Map();
let lastReport = { task: "", time: 0 };

/** @param {string} task @param {number} done @param {number} total */
function report(task, done, total) {
  const time = performance.now();
  if (task === lastReport.task && done < total && time < lastReport.time + REPORT_MILLISECONDS) return;
  lastReport = { task, time };
  postMessage({ progress: { task, done, total } });
}

/** @param {number} id @param {unknown} error */
function fail(id, error) {
  listeners.delete(id);
  postMessage({ id, error: { code: error instanceof IngotError ? error.code : "system", message: messageOf(error) } });
}

/** A browser counts hardware threads, and by default one of each two is used. @param {number | undefined} asked */
function threadCount(asked) {
  const count = navigator.hardwareConcurrency;
  if (!asked) return crossOriginIsolated ? Math.min(16, Math.max(Math.min(count, 2), count >> 1)) : 1;
  if (!Number.isInteger(asked) || asked < 1 || asked > MOST_THREADS) {
    throw new IngotError("bad_input", `threads must be from 1 to ${MOST_THREADS}, not ${asked}`);
  }
  if (asked > 1 && !crossOriginIsolated) {
    throw new IngotError(
      "bad_input",
      `threads is ${asked}, but a page has threads only if it is cross-origin isolated`,
    );
  }
  return asked;
}

/** @param {string | [string, Blob][]} source @param {Record<string, any>} options */
async function open(source, { base, hub, headers, sha256, cache, device = "auto", threads, ...settings }) {
  const refused =
    REFUSED.find((key) => key in settings) ??
    (["auto", "off"].includes(settings.draft ?? "auto") ? "" : "a draft model");
  if (refused) throw new IngotError("bad_input", `${refused} is not supported in a browser`);
  if (!["auto", "webgpu", "cpu", "reference"].includes(device)) {
    throw new IngotError("bad_input", `there is no device '${device}': choose from auto, webgpu, cpu, reference`);
  }
  const runtime = new Runtime();
  const wantsGpu = device === "auto" || device === "webgpu";
  const [gpu] = await Promise.all([
    wantsGpu ? Gpu.open(device === "webgpu") : undefined,
    runtime.start(threadCount(threads)),
  ]);
  if (device === "webgpu" && !gpu)
    throw new IngotError("bad_input", "this browser offers no WebGPU adapter: use the device cpu");
  if (device === "auto") device = gpu ? "webgpu" : "cpu";
  offerText(runtime);
  gpu?.offerTo(runtime);

  if (gpu && settings.memory) gpu.room = 2 ** 50; // the caller knows better
  const room = (gpu?.room ?? 0) + runtime.freeMemory();
  const files = new Files(runtime.module.FS);
  const path = await mountModel(source, {
    runtime,
    files,
    report,
    base,
    room,
    hub,
    headers,
    cache,
    sha256: sha256?.toLowerCase(),
  });
  /** @type {(context: number, task: number, done: bigint, total: bigint) => number} */
  const onProgress = (_, task, done, total) => (report(runtime.text(task), Number(done), Number(total)), 0);
  const model = runtime.call("open", path, { ...settings, device }, runtime.module.addFunction(onProgress, "ippjj"), 0);
  files.endLoading();
  await gpu?.check();
  if (gpu?.failure) throw gpu.failure;
  jobs = new Jobs(runtime, model, gpu);
  return runtime.ask("describe", model);
}

onmessage = async ({ data: { id, kind, source, body } }) => {
  try {
    if (kind === "open") return postMessage({ id, result: await open(source, body) });
    if (kind === "cancel") {
      const listener = listeners.get(id);
      listeners.delete(id);
      return listener && jobs.release(listener);
    }
    /** @type {import("./jobs.js").Listener} */
    const listener = {
      give(result) {
        if (result.finish) listeners.delete(id);
        postMessage({ id, result }, [result.values.buffer]);
      },
      fail: (error) => fail(id, error),
    };
    listeners.set(id, listener);
    jobs.start(kind, body, listener);
  } catch (error) {
    fail(id, error);
  }
};
