// Shows blobs to the module as files. It reads them by range, so no file is ever whole in its memory.

// The engine reads a few rows at a time, on each of its threads, and each read of a blob crosses to another process.
// Once a model is loaded, it reads only each token's embedding.
const [LOADING_BLOCK, RUNNING_BLOCK] = [1 << 20, 1 << 14];
const KEPT_BYTES = 1 << 25;
const EIO = 29;

export class Files {
  /** @type {Map<string, Uint8Array>} the least recently used first */
  #blocks = new Map();
  #reader = new FileReaderSync();
  #system;
  #blockBytes = LOADING_BLOCK;

  /** @param {any} system Emscripten's FS */
  constructor(system) {
    this.#system = system;
  }

  endLoading() {
    this.#blocks.clear();
    this.#blockBytes = RUNNING_BLOCK;
  }

  /** @param {string} path @param {Blob} blob */
  mount(path, blob) {
    if (this.#system.analyzePath(path).exists) return;
    this.#system.mkdirTree(path.slice(0, path.lastIndexOf("/")));
    const node = this.#system.create(path, 0o444);
    node.usedBytes = blob.size;
    /** @type {(stream: unknown, heap: Int8Array, address: number, size: number, position: number) => number} */
    const read = (_, heap, address, size, position) => {
      if (position >= blob.size) return 0;
      const part = this.#block(path, blob, Math.floor(position / this.#blockBytes)).subarray(
        position % this.#blockBytes,
        (position % this.#blockBytes) + size,
      );
      new Uint8Array(heap.buffer).set(part, address >>> 0);
      return part.length;
    };
    node.stream_ops = { ...node.stream_ops, read };
  }

  /** @param {string} path @param {Blob} blob @param {number} index */
  #block(path, blob, index) {
    const key = `${index} ${path}`;
    let block = this.#blocks.get(key);
    try {
      block ??= new Uint8Array(
        this.#reader.readAsArrayBuffer(blob.slice(index * this.#blockBytes, (index + 1) * this.#blockBytes)),
      );
    } catch {
      throw new this.#system.ErrnoError(EIO); // the file has been changed or removed
    }
    this.#blocks.delete(key);
    this.#blocks.set(key, block);
    if (this.#blocks.size > KEPT_BYTES / this.#blockBytes) this.#blocks.delete(this.#blocks.keys().next().value ?? "");
    return block;
  }
}
