// The browser's WebGPU, for web/wasm/gpu.cpp. Nothing can be waited for inside a call from the module, so the device is
// opened beforehand, and the worker awaits reads and errors between calls. TypeScript has no types for WebGPU.
import { IngotError, messageOf } from "./errors.js";

const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE] = [1, 4, 8, 64, 128];
const COMPUTE_STAGE = 4;
const BINDING_TYPES = ["uniform", "read-only-storage", "storage"];
const SCOPES = ["validation", "out-of-memory", "internal"];
const LIMITS = `maxBufferSize maxStorageBufferBindingSize maxStorageBuffersPerShaderStage maxComputeWorkgroupStorageSize
  maxComputeInvocationsPerWorkgroup maxComputeWorkgroupSizeX maxComputeWorkgroupSizeY`.split(/\s+/);
const FLUSH_BYTES = 1 << 25; // writes are staged until a submission

/** @typedef {{ staging: any, mapped: Promise<void>, arrived?: Promise<unknown> }} Read */

/** @param {any} adapter */
function isSoftware({ info }) {
  return (
    Boolean(info.isFallbackAdapter) || /swiftshader|llvmpipe|lavapipe/i.test(`${info.architecture} ${info.description}`)
  );
}

export class Gpu {
  /** @type {IngotError | undefined} the first, after which nothing works */
  failure;
  /** A step that failed half way may have left some, and the oldest read then says nothing of the oldest step. */
  mayHaveStrayReads = false;
  /** @type {Map<number, any>} */
  #handles = new Map();
  #lastHandle = 0;
  /** @type {Map<number, Read>} the oldest first */
  #reads = new Map();
  /** @type {any[]} */
  #spareStaging = [];
  #staged = 0;
  #allocated = 0;
  /** WebGPU does not say how much memory there is. This is half of the machine's. */
  room = 2 ** 29 * (Reflect.get(navigator, "deviceMemory") ?? 8);

  /** Nothing, if there is no adapter that works. @param {boolean} mayBeSoftware @returns {Promise<Gpu | undefined>} */
  static async open(mayBeSoftware) {
    const adapter = await /** @type {any} */ (navigator).gpu?.requestAdapter({ powerPreference: "high-performance" });
    if (!adapter || (isSoftware(adapter) && !mayBeSoftware)) return undefined;
    const requiredFeatures = ["shader-f16", "subgroups"].filter((name) => adapter.features.has(name));
    const requiredLimits = Object.fromEntries(LIMITS.map((name) => [name, adapter.limits[name]]));
    const device = await adapter.requestDevice({ requiredFeatures, requiredLimits }).catch(() => undefined);
    return device && new Gpu(adapter, device);
  }

  /** @param {any} adapter @param {any} device */
  constructor(adapter, device) {
    this.adapter = adapter;
    this.device = device;
    this.lost = device.lost.then((/** @type {any} */ { message, reason }) => {
      this.failure ??= new IngotError("device_lost", `the GPU was lost (${message || reason}): open the model again`);
    });
    SCOPES.forEach((scope) => device.pushErrorScope(scope));
  }

  /** Learns of any error in the calls so far. */
  async check() {
    const verdicts = SCOPES.map(() => this.device.popErrorScope().catch(() => null));
    SCOPES.forEach((scope) => this.device.pushErrorScope(scope));
    const [internal, memory, validation] = await Promise.all(verdicts);
    if (memory) {
      const asked = `${(this.#allocated / 1e9).toFixed(1)} GB`;
      this.failure ??= new IngotError(
        "out_of_memory",
        `the model or its context is too large for this GPU, which ran out of memory before ${asked}`,
      );
    }
    if (validation || internal)
      this.failure ??= new IngotError("system", `WebGPU: ${(validation ?? internal).message}`);
  }

  /** Follows each submission of steps, and waits until the oldest can be collected. The later ones go on meanwhile. */
  async oldestStep() {
    const reads = [...this.#reads.values()];
    const fresh = reads.filter((read) => !read.arrived);
    const arrived = Promise.all([this.check(), ...fresh.map((read) => read.mapped)]);
    for (const read of fresh) read.arrived = arrived;
    await Promise.all((this.mayHaveStrayReads ? reads : reads.slice(0, 1)).map((read) => read.arrived));
  }

  #capabilities() {
    const { limits, features } = this.device;
    const { info } = this.adapter;
    const language = /** @type {any} */ (navigator).gpu.wgslLanguageFeatures;
    const [f16, subgroups] = [features.has("shader-f16"), features.has("subgroups")];
    return {
      name: info.description || `${info.vendor} ${info.architecture}`.trim() || "GPU",
      software: isSoftware(this.adapter),
      f16,
      // Apple's GPUs only emulate it.
      packed_dot: language.has("packed_4x8_integer_dot_product") && info.vendor !== "apple",
      subgroups,
      directives: `${f16 ? "enable f16;\n" : ""}${subgroups ? "enable subgroups;\n" : ""}`,
      binding_bytes: Math.min(limits.maxBufferSize, limits.maxStorageBufferBindingSize),
      workgroup_bytes: limits.maxComputeWorkgroupStorageSize,
      workgroup_threads: Math.min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX),
      memory_bytes: this.room,
    };
  }

  /** @param {unknown} object */
  #keep(object) {
    this.#handles.set(++this.#lastHandle, object);
    return this.#lastHandle;
  }

  /** @param {(encoder: any) => void} record */
  #submit(record) {
    const encoder = this.device.createCommandEncoder();
    record(encoder);
    this.device.queue.submit([encoder.finish()]);
    this.#staged = 0;
  }

  /** @param {string} label @param {string} code @param {Uint32Array} accesses */
  #compile(label, code, accesses) {
    const entries = Array.from(accesses, (access, binding) => ({
      binding,
      visibility: COMPUTE_STAGE,
      buffer: { type: BINDING_TYPES[access] },
    }));
    const bindings = this.device.createBindGroupLayout({ entries });
    const layout = this.device.createPipelineLayout({ bindGroupLayouts: [bindings] });
    const compute = { module: this.device.createShaderModule({ label, code }), entryPoint: "main" };
    return this.#keep({ bindings, pipeline: this.device.createComputePipeline({ label, layout, compute }) });
  }

  /** @param {number} pipeline @param {Uint32Array} words three for each Binding */
  #bind(pipeline, words) {
    const entries = Array.from({ length: words.length / 3 }, (_, binding) => {
      const [buffer, offset, size] = words.subarray(3 * binding);
      return { binding, resource: { buffer: this.#handles.get(buffer), offset, size } };
    });
    return this.#keep(this.device.createBindGroup({ layout: this.#handles.get(pipeline).bindings, entries }));
  }

  /** @param {Uint32Array} words five for each Dispatch */
  #dispatch(words) {
    this.#submit((encoder) => {
      const pass = encoder.beginComputePass();
      for (let at = 0; at < words.length; at += 5) {
        pass.setPipeline(this.#handles.get(words[at]).pipeline);
        pass.setBindGroup(0, this.#handles.get(words[at + 1]));
        pass.dispatchWorkgroups(words[at + 2], words[at + 3], words[at + 4]);
      }
      pass.end();
    });
  }

  /** @param {number} buffer @param {number} offset @param {number} size */
  #startRead(buffer, offset, size) {
    if (this.#spareStaging.at(-1)?.size < size) this.#spareStaging.pop().destroy();
    const staging =
      this.#spareStaging.at(-1)?.size >= size
        ? this.#spareStaging.pop()
        : this.device.createBuffer({ size, usage: MAP_READ | COPY_DST });
    this.#submit((encoder) => encoder.copyBufferToBuffer(this.#handles.get(buffer), offset, staging, 0, size));
    const mapped = staging.mapAsync(MAP_READ, 0, size).catch(async (/** @type {unknown} */ error) => {
      await Promise.race([this.lost, new Promise((resolve) => setTimeout(resolve, 500))]); // which says more
      this.failure ??= new IngotError("system", `WebGPU: ${messageOf(error)}`);
    });
    this.#reads.set(++this.#lastHandle, { staging, mapped });
    return this.#lastHandle;
  }

  /** @param {number} read @param {Uint8Array} out */
  #finishRead(read, out) {
    const { staging } = /** @type {Read} */ (this.#reads.get(read));
    for (const older of this.#reads.keys()) if (older <= read) this.#reads.delete(older);
    this.mayHaveStrayReads &&= this.#reads.size > 0;
    out.set(new Uint8Array(staging.getMappedRange(0, out.length)));
    staging.unmap();
    this.#spareStaging.push(staging);
  }

  /** @param {import("./runtime.js").Runtime} runtime */
  offerTo(runtime) {
    const [{ queue }, handles] = [this.device, this.#handles];
    /** @type {Record<string, (...numbers: number[]) => number | string | void>} */
    const functions = {
      find_gpu: () => JSON.stringify(this.#capabilities()),
      create_buffer: (size) => {
        this.#allocated += size;
        return this.#keep(this.device.createBuffer({ size, usage: STORAGE | UNIFORM | COPY_SRC | COPY_DST }));
      },
      write: (buffer, offset, address, size) => {
        queue.writeBuffer(handles.get(buffer), offset, runtime.bytes(address, size));
        if ((this.#staged += size) > FLUSH_BYTES) this.#submit(() => {});
      },
      copy: (from, fromOffset, to, toOffset, size) =>
        this.#submit((encoder) =>
          encoder.copyBufferToBuffer(handles.get(from), fromOffset, handles.get(to), toOffset, size),
        ),
      compile: (name, nameSize, source, sourceSize, accesses, count) =>
        this.#compile(runtime.text(name, nameSize), runtime.text(source, sourceSize), runtime.words(accesses, count)),
      bind: (pipeline, address, count) => this.#bind(pipeline, runtime.words(address, 3 * count)),
      dispatch: (address, count) => this.#dispatch(runtime.words(address, 5 * count)),
      start_read: (buffer, offset, size) => this.#startRead(buffer, offset, size),
      finish_read: (read, address, size) => this.#finishRead(read, runtime.bytes(address, size)),
      release: (handle) => {
        this.#allocated -= handles.get(handle).size ?? 0;
        handles.get(handle).destroy?.();
        handles.delete(handle);
      },
    };
    for (const [name, run] of Object.entries(functions)) {
      const guarded = (/** @type {number[]} */ ...numbers) => {
        if (this.failure) throw this.failure;
        return run(...numbers);
      };
      runtime.offer({ [name]: guarded });
    }
  }
}
