/**
 * @typedef {"bad_input" | "not_found" | "context_full" | "out_of_memory" | "interrupted" | "system" | "storage_full"
 *   | "network" | "corrupt_download" | "device_lost"} ErrorCode
 */

/** Every failure but an abort, which throws its signal's reason. The message names the cause. */
export class IngotError extends Error {
  /** @param {ErrorCode} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.name = "IngotError";
    this.code = code;
  }
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
