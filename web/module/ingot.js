// Ingot in a browser. docs/browser.md is its manual. Each model runs in a worker of its own.
import { Channel } from "./channel.js";
import { IngotError } from "./errors.js";
import { streamedAnswer, wholeAnswer } from "./openai.js";

export { IngotError };
export { cachedModels, removeModel } from "./store.js";

/**
 * @typedef {import("./channel.js").Progress} Progress
 * @typedef {import("./jobs.js").Result} Result
 * @typedef {import("./openai.js").ChatRequest} ChatRequest
 * @typedef {import("./openai.js").ChatCompletion} ChatCompletion
 * @typedef {import("./openai.js").ChatChunk} ChatChunk
 * @typedef {{ signal?: AbortSignal }} Abortable
 *
 * @typedef {object} OpenOptions
 * @property {"auto" | "webgpu" | "cpu" | "reference"} [device] `auto` takes a GPU, but never a software one
 * @property {number} [threads] more than one needs a cross-origin isolated page
 * @property {number} [context]
 * @property {"f32" | "f16" | "q8" | "q4" | "tiered"} [kv]
 * @property {string} [memory] the most to take of the device's, such as "2GB"
 * @property {number} [parallel] how many requests run at once
 * @property {"auto" | "off"} [draft]
 * @property {boolean} [model_defaults] false to ignore the model's own sampling settings
 * @property {string} [expect] the model's fingerprint
 * @property {string} [sha256] what the file at a URL must hash to
 * @property {boolean} [cache] false to keep a download only while the model is open
 * @property {string} [hub] the origin that serves Hugging Face names
 * @property {Record<string, string>} [headers] for each request, such as Authorization
 * @property {(progress: Progress) => void} [onProgress]
 * @property {AbortSignal} [signal]
 */

class Completions {
  #channel;
  #name;

  /** @param {Channel} channel @param {string} name */
  constructor(channel, name) {
    this.#channel = channel;
    this.#name = name;
  }

  /**
   * @overload @param {ChatRequest & { stream: true }} request @param {Abortable} [options]
   * @returns {Promise<AsyncIterable<ChatChunk>>}
   */
  /**
   * @overload @param {ChatRequest & { stream?: false }} request @param {Abortable} [options]
   * @returns {Promise<ChatCompletion>}
   */
  /**
   * @param {ChatRequest} request @param {Abortable} [options]
   * @returns {Promise<ChatCompletion | AsyncIterable<ChatChunk>>}
   */
  async create(request, { signal } = {}) {
    const { model: _, stream_options, logprobs, ...body } = /** @type {ChatRequest & { logprobs?: unknown }} */ (request);
    if ((logprobs ?? false) !== false)
      throw new IngotError("bad_input", "a browser's chat gives no logprobs: generate does");
    const unknown = Object.keys(stream_options ?? {}).find((key) => key !== "include_usage");
    if (unknown) throw new IngotError("bad_input", `there is no option stream_options.${unknown}`);
    if (!body.stream) return wholeAnswer(this.#name, await this.#channel.ask({ kind: "chat", body }, signal));
    return streamedAnswer(
      this.#name,
      this.#channel.send({ kind: "chat", body }, signal),
      Boolean(stream_options?.include_usage),
    );
  }
}

/** What `open` gives. Requests that are made together run in one batch. */
export class Model {
  #channel;

  /** @param {Channel} channel @param {string} name @param {{ device: string, hardware: string, context: number }} facts */
  constructor(channel, name, { device, hardware, context }) {
    this.#channel = channel;
    this.name = name;
    this.device = device;
    this.hardware = hardware;
    this.context = context;
    this.chat = { completions: new Completions(channel, name) };
  }

  /** @param {string} kind @param {object} input @param {Abortable} [options] @returns {Promise<Result>} */
  #run(kind, input, { signal, ...options } = {}) {
    return this.#channel.ask({ kind, body: { ...options, ...input } }, signal);
  }

  /**
   * Continues raw text.
   * @param {string | number[]} prompt
   * @param {import("./openai.js").Sampling & Abortable & { add_special_tokens?: boolean, logprobs?: number }} [options]
   */
  async generate(prompt, options) {
    if (/** @type {any} */ (options)?.stream) throw new IngotError("bad_input", "generate does not stream: chat does");
    return this.#run("generate", { prompt }, options);
  }

  /** @param {string} text @param {Abortable & { prompt?: string, truncate?: boolean, dimensions?: number }} [options] */
  async embed(text, options) {
    return (await this.#run("embed", { text }, options)).values;
  }

  /** @param {string} query @param {string} document @param {Abortable & { prompt?: string, truncate?: boolean }} [options] */
  async rerank(query, document, options) {
    return (await this.#run("rerank", { query, document }, options)).values[0];
  }

  /** The log probability of each token after the first. @param {number[]} tokens @param {Abortable} [options] */
  async score(tokens, options) {
    return (await this.#run("score", { tokens }, options)).values;
  }

  /** A row for each token. @param {number[]} tokens @param {Abortable & { last?: number }} [options] */
  async logits(tokens, options) {
    const { values, columns } = await this.#run("logits", { tokens }, options);
    return Array.from({ length: values.length / columns }, (_, row) =>
      values.subarray(row * columns, (row + 1) * columns),
    );
  }

  /** @param {string} text @param {Abortable & { add_special_tokens?: boolean, parse_special?: boolean }} [options] */
  async tokenize(text, options) {
    return (await this.#run("tokenize", { text }, options)).tokens;
  }

  /** @param {number[]} tokens */
  async detokenize(tokens) {
    return (await this.#run("detokenize", { tokens })).text;
  }

  /** Frees its memory, and fails what is running. */
  close() {
    this.#channel.close(new IngotError("interrupted", "the model has been closed"));
  }
}

/**
 * Downloads what is needed, and loads it.
 * @param {string | URL | File | Iterable<File>} source a Hugging Face name, the URL of a GGUF or of a folder, or files
 * @param {OpenOptions} [options]
 */
export async function open(source, { onProgress, signal, ...options } = {}) {
  const files =
    typeof source === "string" || source instanceof URL ? null : source instanceof File ? [source] : [...source];
  const named = files?.map((file) => [file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name, file]);
  const weights = files?.reduce((a, b) => (b.size > a.size ? b : a), files[0]);
  const name = files ? weights?.webkitRelativePath.split("/")[0] || (weights?.name ?? "") : String(source);
  const base = globalThis.document?.baseURI ?? location.href;
  const channel = new Channel(onProgress);
  try {
    return new Model(
      channel,
      name,
      await channel.ask({ kind: "open", source: named ?? name, body: { ...options, base } }, signal),
    );
  } catch (error) {
    channel.close(error);
    throw error;
  }
}
