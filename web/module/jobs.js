// Runs a model's jobs, through the C API. They share its turns, and so one batch.

/**
 * An ingot_result.
 * @typedef {object} Result
 * @property {"complete" | "cut_short"} [finish] absent from a piece of a stream
 * @property {string} text
 * @property {string} reasoning
 * @property {{ id: string, name: string, arguments: string }[]} calls
 * @property {number[]} tokens
 * @property {Float32Array<ArrayBuffer>} values row by row
 * @property {number} columns
 * @property {Record<string, any>} details counts, times, log probabilities, and the reply as a message
 *
 * @typedef {{ give(result: Result): void, fail(error: unknown): void }} Listener
 */

/** How many arguments come before each function's options. All are left NULL, and so are read from those. */
const INPUTS = { generate: 1, chat: 2, embed: 1, rerank: 2, score: 2, logits: 2, tokenize: 1, detokenize: 2 };
/** @typedef {keyof typeof INPUTS} Kind */

// Lets messages in, without a timer's least delay.
const { port1, port2 } = new MessageChannel();
const nextTask = () => new Promise((resolve) => ((port1.onmessage = resolve), port2.postMessage(0)));

export class Jobs {
  /** @type {Map<Listener, number>} */
  #jobs = new Map();
  #turning = false;
  #hasNews = false;

  /** @param {import("./runtime.js").Runtime} runtime @param {number} model @param {import("./gpu.js").Gpu} [gpu] */
  constructor(runtime, model, gpu) {
    this.runtime = runtime;
    this.model = model;
    this.gpu = gpu;
  }

  /** @param {Kind} kind @param {object} body @param {Listener} listener */
  start(kind, body, listener) {
    this.#jobs.set(listener, this.runtime.call(kind, this.model, ...Array(INPUTS[kind]).fill(0), body));
    this.#poll();
    if (this.#jobs.has(listener)) this.#turn();
  }

  /** Cancels it, if it has not ended. @param {Listener} listener */
  release(listener) {
    this.runtime.module._ingot_release(this.#jobs.get(listener) ?? 0);
    this.#jobs.delete(listener);
  }

  async #turn() {
    this.#hasNews = true;
    if (this.#turning) return;
    this.#turning = true;
    try {
      for (let busy = false; busy || this.#hasNews; await nextTask()) {
        this.#hasNews = false;
        this.runtime.call("begin_turn", this.model);
        await this.gpu?.oldestStep();
        busy = this.runtime.call("end_turn", this.model) !== 0;
        this.#poll();
      }
    } catch (error) {
      for (const listener of this.#jobs.keys()) this.#fail(listener, error);
    }
    this.#turning = false;
  }

  #poll() {
    for (const [listener, job] of this.#jobs) {
      try {
        for (let address; this.#jobs.has(listener) && (address = this.runtime.call("wait", job, 0)); ) {
          const result = this.#read(address);
          if (result.finish) this.release(listener);
          listener.give(result);
        }
      } catch (error) {
        this.#fail(listener, error);
      }
    }
  }

  /** @param {Listener} listener @param {unknown} error */
  #fail(listener, error) {
    this.release(listener);
    if (this.gpu) this.gpu.mayHaveStrayReads = true;
    listener.fail(this.gpu?.failure ?? error);
  }

  /** @param {number} address @returns {Result} */
  #read(address) {
    const { runtime } = this;
    const [
      finish,
      text,
      textSize,
      reasoning,
      reasoningSize,
      calls,
      callCount,
      tokens,
      tokenCount,
      values,
      rows,
      columns,
      details,
    ] = runtime.words(address, 13);
    const call = (/** @type {number} */ index) => {
      const [id, name, given] = Array.from(runtime.words(calls + 12 * index, 3), (text) => runtime.text(text));
      return { id, name, arguments: given };
    };
    return {
      finish: /** @type {const} */ ([undefined, "complete", "cut_short"])[finish],
      text: runtime.text(text, textSize),
      reasoning: runtime.text(reasoning, reasoningSize),
      calls: Array.from({ length: callCount }, (_, index) => call(index)),
      tokens: [...runtime.words(tokens, tokenCount)],
      values: new Float32Array(runtime.bytes(values, 4 * rows * columns).slice().buffer),
      columns,
      details: JSON.parse(runtime.text(details)),
    };
  }
}
