// Downloaded models, in the origin's private file system. Each has a folder, with a manifest and numbered files.
import { IngotError, messageOf } from "./errors.js";

const ROOT = "ingot-models-1"; // the number is the layout's version
const MANIFEST = "manifest.json";

/**
 * @typedef {object} FileRecord
 * @property {number} slot
 * @property {string} version what the server said of the file when its download began; empty if that was nothing
 * @property {number} [size] these two once it is whole and checked
 * @property {string} [sha256]
 *
 * @typedef {object} Manifest
 * @property {string} source
 * @property {string} [path] what to open, once every file is whole
 * @property {[string, FileRecord][]} files
 *
 * @typedef {{ append(bytes: Uint8Array<ArrayBuffer>): void, close(): void }} Writer
 */

/** @param {string} algorithm @param {Blob} blob */
export async function digestOf(algorithm, blob) {
  const digest = new Uint8Array(await crypto.subtle.digest(algorithm, await blob.arrayBuffer()));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

async function root() {
  try {
    return await (await navigator.storage.getDirectory()).getDirectoryHandle(ROOT, { create: true });
  } catch (error) {
    if (error instanceof DOMException && error.name === "QuotaExceededError") throw error;
    const cause = isSecureContext ? messageOf(error) : "it needs HTTPS or localhost";
    throw new IngotError("system", `this page cannot store files (${cause}): open the model with cache: false`);
  }
}

/** @param {FileSystemDirectoryHandle} folder @returns {Promise<Manifest | undefined>} */
async function readManifest(folder) {
  try {
    return JSON.parse(await (await (await folder.getFileHandle(MANIFEST)).getFile()).text());
  } catch {
    return undefined; // its first writing was cut short
  }
}

/** A model's files, which last only as long as the page. */
export class Shelf {
  /** @type {Map<string, FileRecord>} */
  records = new Map();
  /** @type {string | undefined} */
  path;
  /** @type {Blob[][]} */
  #parts = [];

  async save() {}

  freeSlot() {
    return Math.max(-1, ...Array.from(this.records.values(), ({ slot }) => slot)) + 1;
  }

  /** @param {string} name */
  async drop(name) {
    const record = this.records.get(name);
    if (record) (await this.writer(record.slot, 0)).close();
    this.records.delete(name);
  }

  /** @param {number} slot @returns {Promise<Blob>} */
  async blob(slot) {
    return new Blob(this.#parts[slot]);
  }

  /** Keeps the first `size` bytes, to go on from. @param {number} slot @param {number} size @returns {Promise<Writer>} */
  async writer(slot, size) {
    const parts = (this.#parts[slot] = [new Blob(this.#parts[slot]).slice(0, size)]);
    return { append: (bytes) => parts.push(new Blob([bytes])), close() {} };
  }
}

class StoredShelf extends Shelf {
  /** @param {FileSystemDirectoryHandle} folder @param {Manifest} manifest */
  constructor(folder, { source, path, files }) {
    super();
    this.folder = folder;
    this.source = source;
    this.path = path;
    this.records = new Map(files);
  }

  // The browser swaps the new text in whole, as the stream closes.
  async save() {
    const stream = await (await this.folder.getFileHandle(MANIFEST, { create: true })).createWritable();
    await stream.write(JSON.stringify({ source: this.source, path: this.path, files: [...this.records] }));
    await stream.close();
  }

  /** @param {number} slot */
  async blob(slot) {
    return (await this.folder.getFileHandle(String(slot), { create: true })).getFile();
  }

  /** @param {number} slot @param {number} size @returns {Promise<Writer>} */
  async writer(slot, size) {
    const file = await (await this.folder.getFileHandle(String(slot), { create: true })).createSyncAccessHandle();
    file.truncate(size);
    return {
      append(bytes) {
        if (file.write(bytes, { at: size }) !== bytes.length) throw new DOMException("", "QuotaExceededError");
        size += bytes.length;
      },
      close() {
        file.flush();
        file.close();
      },
    };
  }
}

/**
 * Runs `work` on a model's shelf, when no other tab is doing so.
 * @template T @param {string} source @param {(shelf: Shelf) => Promise<T>} work @returns {Promise<T>}
 */
export async function withShelf(source, work) {
  try {
    const [models, name] = [await root(), await digestOf("SHA-256", new Blob([source]))];
    return await navigator.locks.request(`${ROOT}/${name}`, async () => {
      const folder = await models.getDirectoryHandle(name, { create: true });
      const shelf = new StoredShelf(folder, (await readManifest(folder)) ?? { source, files: [] });
      try {
        return await work(shelf);
      } finally {
        if (!shelf.records.size) await models.removeEntry(name, { recursive: true });
      }
    });
  } catch (error) {
    if (!(error instanceof DOMException && error.name === "QuotaExceededError")) throw error;
    throw new IngotError(
      "storage_full",
      `the browser's storage for this site is too full for ${source}: remove another model, or free some disk`,
    );
  }
}

async function* shelves() {
  for await (const folder of /** @type {any} */ (await root()).values()) {
    const manifest = await readManifest(folder);
    if (manifest) yield { folder: /** @type {FileSystemDirectoryHandle} */ (folder), manifest };
  }
}

/** @returns {Promise<{ source: string, bytes: number, complete: boolean }[]>} */
export async function cachedModels() {
  const models = [];
  for await (const { folder, manifest } of shelves()) {
    let bytes = 0;
    for (const [, { slot }] of manifest.files) {
      bytes += await folder.getFileHandle(String(slot)).then(
        async (file) => (await file.getFile()).size,
        () => 0,
      );
    }
    models.push({ source: manifest.source, bytes, complete: manifest.path !== undefined });
  }
  return models.sort((a, b) => a.source.localeCompare(b.source));
}

/** Returns whether it was there. @param {string} source as `cachedModels` gives it */
export async function removeModel(source) {
  for await (const { folder, manifest } of shelves()) {
    if (manifest.source !== source) continue;
    await navigator.locks.request(`${ROOT}/${folder.name}`, async () =>
      (await root()).removeEntry(folder.name, { recursive: true }),
    );
    return true;
  }
  return false;
}
