// The page's end of a worker.
import { IngotError } from "./errors.js";

/** @typedef {{ task: string, done: number, total: number }} Progress in bytes */

export class Channel {
  #worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  /** @type {Map<number, ReadableStreamDefaultController>} */
  #open = new Map();
  #lastId = 0;
  /** @type {unknown} */
  #closed;

  /** @param {(progress: Progress) => void} [onProgress] */
  constructor(onProgress) {
    this.#worker.onmessage = ({ data }) =>
      data.progress ? onProgress?.(data.progress) : this.#open.get(data.id)?.enqueue(data);
    this.#worker.onerror = ({ message }) =>
      this.close(new IngotError("system", `Ingot's worker failed: ${message ?? "its scripts could not be loaded"}`));
  }

  /** @param {unknown} reason what every request throws from now on */
  close(reason) {
    this.#closed ??= reason;
    this.#worker.terminate();
    for (const answers of this.#open.values()) answers.error(reason);
  }

  /**
   * Sends a request now, and gives its results. Leaving them early cancels it.
   * @param {{ kind: string, body: object, source?: unknown }} request @param {AbortSignal} [signal]
   * @returns {AsyncGenerator<any, void>}
   */
  send(request, signal) {
    signal?.throwIfAborted();
    if (this.#closed) throw this.#closed;
    const id = ++this.#lastId;
    this.#worker.postMessage({ id, ...request });
    const reader = new ReadableStream({ start: (answers) => void this.#open.set(id, answers) }).getReader();
    const end = () => {
      signal?.removeEventListener("abort", abort);
      if (this.#open.delete(id)) this.#worker.postMessage({ id, kind: "cancel" });
    };
    const abort = () => (this.#open.get(id)?.error(signal?.reason), end());
    signal?.addEventListener("abort", abort);
    return (async function* () {
      try {
        for (let result, error; !result?.finish; yield result) {
          ({ result, error } = (await reader.read()).value);
          if (error) throw new IngotError(error.code, error.message);
        }
      } finally {
        end();
      }
    })();
  }

  /** The first result. @param {{ kind: string, body: object, source?: unknown }} request @param {AbortSignal} [signal] */
  async ask(request, signal) {
    for await (const result of this.send(request, signal)) return result;
  }
}
