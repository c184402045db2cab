// The WebAssembly module: starting it, calling it, and answering its calls as web/wasm/host.h describes.
import { IngotError, messageOf } from "./errors.js";

/** @type {import("./errors.js").ErrorCode[]} by ingot_status, from 1 */
const CODES = ["bad_input", "not_found", "context_full", "out_of_memory", "interrupted", "system"];
const MOST_MEMORY = 2 ** 32 - 2 ** 16;
// A function that holds one instruction of relaxed SIMD, i8x16.relaxed_swizzle.
const RELAXED =
  "\0asm\x01\0\0\0\x01\x06\x01\x60\x01\x7b\x01\x7b\x03\x02\x01\0\x0a\x0b\x01\x09\0\x20\0\x20\0\xfd\x80\x02\x0b";

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** JSON.stringify would write these as if they had not been given. @param {string} key @param {unknown} value */
function requireJson(key, value) {
  if ((typeof value === "number" && !Number.isFinite(value)) || value instanceof Map || value instanceof Set)
    throw new IngotError("bad_input", `${key} cannot be ${value}: give finite numbers, arrays and plain objects`);
  return value;
}

export class Runtime {
  /** @type {any} Emscripten's */
  module;
  /** @type {Record<string, (...numbers: number[]) => number>} */
  #host = {};
  /** @type {Uint8Array} */
  #answer = new Uint8Array();
  /** @type {unknown} */
  #thrown;
  /** @type {unknown} what ended a call midway, after which the module cannot be trusted */
  #trap;
  #place = 0; // for what a function of the C API gives

  /** @param {number} threads */
  async start(threads) {
    const relaxed = WebAssembly.validate(Uint8Array.from(RELAXED, (byte) => byte.charCodeAt(0)));
    // @ts-ignore: the build writes these two
    const { default: create } = await (relaxed ? import("./engine-relaxed.js") : import("./engine.js"));
    this.offer({
      answer_size: () => this.#answer.length,
      take_answer: (out) => this.bytes(out, this.#answer.length).set(this.#answer),
      failed_for_memory: () => Number(this.#thrown instanceof IngotError && this.#thrown.code === "out_of_memory"),
      threads: () => threads,
      processors: () => navigator.hardwareConcurrency,
      free_memory: () => this.freeMemory(),
    });
    this.module = await create({ host: this.#host, helpers: threads - 1 });
    this.#place = this.allocate(4);
  }

  freeMemory() {
    const { deviceMemory = Infinity } = /** @type {any} */ (navigator); // in GiB
    return Math.min(MOST_MEMORY, deviceMemory * 2 ** 30) - (this.module._sbrk(0) >>> 0);
  }

  /** @param {Record<string, (...numbers: number[]) => number | string | Uint32Array | void>} functions */
  offer(functions) {
    for (const [name, run] of Object.entries(functions)) {
      this.#host[name] = (...numbers) => {
        try {
          const result = run(...numbers);
          if (typeof result === "string") this.#answer = encoder.encode(result);
          if (result instanceof Uint32Array) this.#answer = new Uint8Array(result.buffer);
          return typeof result === "number" ? result : 0;
        } catch (error) {
          this.#thrown = error;
          this.#answer = encoder.encode(messageOf(error));
          return -1;
        }
      };
    }
  }

  // Views last until the memory grows. An address past 2 GB arrives as a negative number.
  /** @param {number} address @param {number} size */
  bytes(address, size) {
    return new Uint8Array(this.module.wasmMemory.buffer, address >>> 0, size >>> 0);
  }

  /** @param {number} address @param {number} count */
  words(address, count) {
    return new Uint32Array(this.module.wasmMemory.buffer, address >>> 0, count);
  }

  /** @param {number} address @param {number} [size] by default, up to a NUL */
  text(address, size) {
    size ??= new Uint8Array(this.module.wasmMemory.buffer, address >>> 0).indexOf(0);
    return decoder.decode(this.bytes(address, size).slice());
  }

  /** @param {number} size */
  allocate(size) {
    const address = this.module._malloc(size) >>> 0;
    if (!address) throw new IngotError("out_of_memory", "out of memory");
    return address;
  }

  /**
   * Calls ingot_NAME, and returns what it puts in its last argument. Texts and objects go as UTF-8 and JSON.
   * @param {string} name @param {(number | string | object)[]} inputs
   */
  call(name, ...inputs) {
    if (this.#trap) throw this.#trap;
    /** @type {number[]} */
    const copies = [];
    const pass = (/** @type {number | string | object} */ input) => {
      if (typeof input === "number") return input;
      const bytes = encoder.encode(`${typeof input === "string" ? input : JSON.stringify(input, requireJson)}\0`);
      copies.unshift(this.allocate(bytes.length));
      this.bytes(copies[0], bytes.length).set(bytes);
      return copies[0];
    };
    try {
      const status = this.module[`_ingot_${name}`](...inputs.map(pass), this.#place);
      if (status) throw new IngotError(CODES[status - 1], this.text(this.module._ingot_last_error()));
      return this.words(this.#place, 1)[0];
    } catch (error) {
      if (error instanceof WebAssembly.RuntimeError || error instanceof RangeError) this.#trap = error;
      throw error;
    } finally {
      copies.forEach((copy) => this.module._free(copy));
    }
  }

  /** Likewise, for one that gives JSON. @param {string} name @param {(number | string | object)[]} inputs */
  ask(name, ...inputs) {
    return JSON.parse(this.text(this.call(name, ...inputs)));
  }

  /** The SHA-256 of a blob, a piece at a time. @param {Blob} blob @param {(done: number) => void} onProgress */
  sha256(blob, onProgress) {
    const PIECE = 1 << 22;
    const [hasher, scratch] = [this.call("start_hash"), this.allocate(PIECE)];
    for (let done = 0; done < blob.size; ) {
      const piece = new Uint8Array(new FileReaderSync().readAsArrayBuffer(blob.slice(done, done + PIECE)));
      this.bytes(scratch, piece.length).set(piece);
      this.module._ingot_hash(hasher, scratch, piece.length);
      onProgress((done += piece.length));
    }
    this.module._free(scratch);
    return /** @type {string} */ (this.ask("finish_hash", hasher));
  }
}
