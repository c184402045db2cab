// Fetches one file to a shelf, going on from what is there, and checks it.
import { IngotError, messageOf } from "./errors.js";
import { digestOf } from "./store.js";

/**
 * @typedef {object} RemoteFile
 * @property {string} url
 * @property {number} [size]
 * @property {string} [sha256]
 * @property {string} [gitId] what a hub says of a small file
 *
 * @typedef {object} Fetching
 * @property {import("./runtime.js").Runtime} runtime
 * @property {Record<string, string>} [headers]
 * @property {(task: string, done: number, total: number) => void} report
 */

/** Returns any answer that comes. @param {string} url @param {RequestInit} options */
export async function request(url, options) {
  // Of all headers, a browser withholds only Authorization from a redirect to another origin.
  const secret = Object.keys(options.headers ?? {}).find((name) => !/^(authorization|range)$/i.test(name));
  try {
    return await fetch(url, { cache: "no-store", redirect: secret ? "error" : "follow", ...options });
  } catch (error) {
    const causes = "is out of reach, or does not allow this site to read it (CORS)";
    const redirects = secret ? `, or redirects, which is not followed with the header ${secret}` : "";
    throw new IngotError("network", `cannot fetch ${url} (${messageOf(error)}): its server ${causes}${redirects}`);
  }
}

/** @param {Response} response @param {string} url */
export function refusal({ status }, url) {
  return new IngotError(
    [401, 403, 404, 410].includes(status) ? "not_found" : "network",
    `the server refused ${url} (HTTP ${status})`,
  );
}

/** Some hosts answer for any missing file with their front page. @param {Response} response */
export function isPage(response) {
  return response.headers.get("Content-Type")?.startsWith("text/html");
}

class Download {
  /** @param {import("./store.js").Shelf} shelf @param {string} name @param {RemoteFile} remote @param {Fetching} how */
  constructor(shelf, name, remote, how) {
    this.shelf = shelf;
    this.name = name;
    this.remote = remote;
    this.how = how;
    this.record = shelf.records.get(name) ?? { slot: shelf.freeSlot(), version: "" };
  }

  async held() {
    return this.shelf.blob(this.record.slot);
  }

  /** Parts of two versions are never joined. @param {number} start @returns {Promise<void>} */
  async transfer(start) {
    const { url, size, sha256, gitId } = this.remote;
    const response = await request(url, {
      headers: { ...this.how.headers, ...(start && { Range: `bytes=${start}-` }) },
    });
    if (start && response.status === 416) return this.transfer(0);
    if (!response.ok) throw refusal(response, url);
    if (isPage(response)) throw new IngotError("not_found", `${url} is a web page, not a model's file`);
    if (response.status !== 206) start = 0;
    const total = size ?? start + Number(response.headers.get("Content-Length"));
    const stamp = response.headers.get("ETag") ?? response.headers.get("Last-Modified");
    const version = sha256 ?? gitId ?? (stamp ? `${stamp} ${total}` : "");
    if (start && version !== this.record.version) return response.body?.cancel().then(() => this.transfer(0));

    const writer = await this.shelf.writer(this.record.slot, start);
    try {
      this.shelf.records.set(this.name, (this.record = { slot: this.record.slot, version }));
      await this.shelf.save();
      const reader = /** @type {ReadableStream} */ (response.body).getReader();
      const cut = () => Promise.reject(new IngotError("network", `the download of ${url} was cut short`));
      for (let piece, done = start; (piece = (await reader.read().catch(cut)).value); ) {
        writer.append(piece);
        done += piece.length;
        if (done > (size ?? Infinity)) return await reader.cancel(); // which the check refuses
        this.how.report(`Downloading ${this.name}`, done, Math.max(done, total));
      }
    } finally {
      writer.close();
    }
  }

  // Tries again for as long as each try gets further. The last byte is asked for anew, so that no range is empty.
  async complete() {
    for (let size = this.record.version ? (await this.held()).size : 0; ; ) {
      try {
        return await this.transfer(Math.max(0, size - 1));
      } catch (error) {
        const [before, isCut] = [size, error instanceof IngotError && error.code === "network"];
        if (!isCut || !this.record.version || (size = (await this.held()).size) <= before) throw error;
      }
    }
  }

  async check() {
    const blob = await this.held();
    const sha256 = this.how.runtime.sha256(blob, (done) => this.how.report(`Checking ${this.name}`, done, blob.size));
    const { gitId, url } = this.remote;
    const expected = this.remote.sha256 ?? gitId ?? sha256;
    const found = expected === gitId ? await digestOf("SHA-1", new Blob([`blob ${blob.size}\0`, blob])) : sha256;
    if (found !== expected) {
      await this.shelf.drop(this.name);
      await this.shelf.save();
      throw new IngotError("corrupt_download", `${url} arrived with the hash ${found}, and should have ${expected}`);
    }
    Object.assign(this.record, { size: blob.size, sha256 });
    await this.shelf.save();
  }
}

/** @param {import("./store.js").Shelf} shelf @param {string} name @param {RemoteFile} remote @param {Fetching} how */
export async function download(shelf, name, remote, how) {
  const file = new Download(shelf, name, remote, how);
  const { size, version } = file.record;
  if (version !== (remote.sha256 ?? remote.gitId) || size !== (await file.held()).size) {
    await file.complete();
    await file.check();
  }
  return file.held();
}
