// Turns what a user calls a model into mounted files: from chosen files, a URL, or a Hugging Face name.
import { download, isPage, refusal, request } from "./download.js";
import { IngotError } from "./errors.js";
import { Shelf, withShelf } from "./store.js";

const FOLDER = "/model";
const HUB = "https://huggingface.co";
const MOST_PAGES = 1000;

/**
 * @typedef {import("./download.js").RemoteFile} RemoteFile
 * @typedef {Map<string, RemoteFile>} Listing
 * @typedef {import("./download.js").Fetching & { base: string, room: number, hub?: string, sha256?: string,
 *   cache?: boolean, files: import("./files.js").Files }} Options
 */

/** @param {string} name */
const encodedPath = (name) => name.split("/").map(encodeURIComponent).join("/");

/** @param {string} repository @param {Options} options @returns {Promise<Listing>} */
async function hubListing(repository, { hub = HUB, headers }) {
  const get = async (/** @type {string} */ url) => {
    const response = await request(url, { headers });
    if ([401, 403, 404].includes(response.status)) {
      throw new IngotError(
        "not_found",
        `${hub} has no model ${repository}, or it is private (HTTP ${response.status})`,
      );
    }
    if (!response.ok) throw refusal(response, url);
    return response;
  };
  const commit = encodeURIComponent((await (await get(`${hub}/api/models/${repository}/revision/main`)).json()).sha);
  const listing = new Map();
  let page = `${hub}/api/models/${repository}/tree/${commit}?recursive=true&expand=false`;
  for (let pages = 0; pages < MOST_PAGES && page.startsWith(`${hub}/`); ++pages) {
    const response = await get(page);
    for (const { type, path, size, oid, lfs } of await response.json()) {
      const url = `${hub}/${repository}/resolve/${commit}/${encodedPath(path)}`;
      if (type === "file") listing.set(path, { url, size, gitId: oid, sha256: lfs?.oid });
    }
    page = response.headers.get("Link")?.match(/<([^>]*)>; *rel="next"/)?.[1] ?? "";
  }
  if (page) throw new IngotError("network", `the listing of ${repository} is too long, or leaves ${hub}`);
  return listing;
}

/** A server of plain files has no listing, so it is asked about each name. @param {URL} url @param {Options} options */
async function probedListing(url, { runtime, headers }) {
  /** @type {Listing} */
  const listing = new Map();
  const probe = async (/** @type {string} */ name) => {
    const address = new URL(`./${encodedPath(name)}${url.search}`, url).href;
    const response = await request(address, { method: "HEAD", headers });
    if (response.ok && !isPage(response)) listing.set(name, { url: address });
    else if (!response.ok && ![403, 404].includes(response.status)) throw refusal(response, address);
  };
  const read = async (/** @type {string} */ name) => {
    const file = listing.get(name);
    if (!file) return undefined;
    const response = await request(file.url, { headers });
    if (!response.ok) throw refusal(response, file.url);
    return response.json().catch((error) => {
      if (!(error instanceof SyntaxError)) throw new IngotError("network", `the download of ${file.url} was cut short`);
    }); // of bad JSON, the engine says what is wrong
  };
  await Promise.all(runtime.ask("likely_files", "").map(probe));
  const shards = Object.values((await read("model.safetensors.index.json"))?.weight_map ?? {});
  const stages = Object.values((await read("modules.json")) ?? []).filter((stage) => stage?.path);
  const more = stages.flatMap(({ path }) => [`${path}/config.json`, `${path}/model.safetensors`]);
  await Promise.all([...new Set([...shards, ...more])].filter((name) => !/(^|\/)\.*(\/|$)/.test(name)).map(probe));
  return listing;
}

class Fetcher {
  /** @param {string} source @param {Options} options */
  constructor(source, options) {
    this.options = options;
    this.files = options.files;
    /** @type {{ repository: string, tag: string } | null} */
    this.onHub = options.runtime.ask("hub_name", source);
    this.url = new URL(this.onHub ? (options.hub ?? HUB) : source, options.base);
    this.isFolder = Boolean(this.onHub) || /\/(model\.safetensors|config\.json)?$/.test(this.url.pathname);
    this.source = !this.onHub ? this.url.href : options.hub ? `${source} at ${this.url.href}` : source;
    if (options.sha256 && this.isFolder) throw new IngotError("bad_input", "sha256 is for the URL of one file");
  }

  /** Uses no network if the shelf holds it all. @param {Shelf} shelf @returns {Promise<string>} */
  async from(shelf) {
    const blobs = new Map();
    for (const [name, { slot, size, sha256 }] of shelf.path ? shelf.records : []) {
      const blob = await shelf.blob(slot);
      if (blob.size === size && (this.options.sha256 ?? sha256) === sha256) blobs.set(name, blob);
    }
    if (shelf.path && blobs.size === shelf.records.size) {
      blobs.forEach((blob, name) => this.files.mount(`${FOLDER}/${name}`, blob));
      return shelf.path;
    }
    shelf.path = undefined;
    shelf.path = await (this.isFolder ? this.fetchFolder(shelf) : this.fetchFile(shelf));
    await shelf.save();
    return shelf.path;
  }

  /** @param {Shelf} shelf @param {[string, RemoteFile][]} files */
  async fetchAll(shelf, files) {
    // Not all of a file's bytes need be loaded, so only what is far too large is refused here.
    const bytes = files.reduce((sum, [, { size }]) => sum + (size ?? 0), 0);
    if (bytes > 1.5 * this.options.room) {
      const [has, room] = [bytes, this.options.room].map((size) => `${(size / 1e9).toFixed(1)} GB`);
      throw new IngotError(
        "out_of_memory",
        `the model is too large for this browser: it has ${has}, and there is room for ${room}`,
      );
    }
    for (const [name, remote] of files)
      this.files.mount(`${FOLDER}/${name}`, await download(shelf, name, remote, this.options));
  }

  /** @param {Shelf} shelf */
  async fetchFile(shelf) {
    const { runtime, sha256 } = this.options;
    const own = decodeURIComponent(this.url.pathname.replace(/.*\//s, "")).replaceAll("/", "_");
    /** @type {string[]} */
    const names = runtime.ask("likely_files", own);
    if (sha256 && names.length > 1) throw new IngotError("bad_input", `sha256 is for one file, and ${own} is a shard`);
    const address = (/** @type {string} */ name) =>
      name === own ? this.url : new URL(`./${encodedPath(name)}${this.url.search}`, this.url);
    await this.fetchAll(
      shelf,
      names.map((name) => [name, { url: address(name).href, sha256 }]),
    );
    return `${FOLDER}/${names[0]}`;
  }

  /** @param {Shelf} shelf @returns {Promise<string>} */
  async fetchFolder(shelf) {
    const listing = await (this.onHub
      ? hubListing(this.onHub.repository, this.options)
      : probedListing(this.url, this.options));
    const question = {
      name: this.onHub?.repository ?? this.source,
      tag: this.onHub?.tag ?? "",
      folder: FOLDER,
      files: [...listing.keys()],
    };
    for (const fetched = new Set(); ; ) {
      const { files, path } = this.options.runtime.ask("needed_files", question);
      const missing = [...listing].filter(([name]) => files.includes(name) && !fetched.has(name));
      await this.fetchAll(
        shelf,
        missing.sort(([, a], [, b]) => (a.size ?? 0) - (b.size ?? 0)),
      );
      missing.forEach(([name]) => fetched.add(name));
      if (!path) continue;
      for (const name of shelf.records.keys()) if (!fetched.has(name)) await shelf.drop(name);
      return path;
    }
  }
}

/**
 * Returns the path to open.
 * @param {string | [string, Blob][]} source @param {Options} options
 */
export async function mountModel(source, options) {
  if (options.sha256 !== undefined && !/^[0-9a-f]{64}$/.test(options.sha256))
    throw new IngotError("bad_input", "sha256 must be 64 hexadecimal digits");
  if (typeof source === "string") {
    const fetcher = new Fetcher(source, options);
    return options.cache === false
      ? fetcher.from(new Shelf())
      : withShelf(fetcher.source, (shelf) => fetcher.from(shelf));
  }
  if (options.sha256) throw new IngotError("bad_input", "sha256 is for the URL of one file");
  if (!source.length) throw new IngotError("bad_input", "no file was chosen");
  for (const [name, blob] of source) options.files.mount(`${FOLDER}/${name}`, blob);
  return source.length === 1 ? `${FOLDER}/${source[0][0]}` : FOLDER;
}
