// A chat's results, in the shapes of OpenAI's chat completions.

/**
 * @typedef {import("./jobs.js").Result} Result
 * @typedef {{ id: string, type: "function", function: { name: string, arguments: string } }} ToolCall
 * @typedef {object} Message
 * @property {"system" | "developer" | "user" | "assistant" | "tool"} role
 * @property {string | { type: "text", text: string }[] | null} [content]
 * @property {string} [reasoning_content]
 * @property {ToolCall[]} [tool_calls]
 * @property {string} [tool_call_id]
 *
 * @typedef {object} Sampling
 * @property {number} [max_tokens]
 * @property {number} [max_completion_tokens]
 * @property {number} [temperature]
 * @property {number} [top_k]
 * @property {number} [top_p]
 * @property {number} [min_p]
 * @property {number} [repetition_penalty]
 * @property {number} [presence_penalty]
 * @property {number} [frequency_penalty]
 * @property {Record<string, number>} [logit_bias]
 * @property {number} [seed]
 * @property {string | string[]} [stop]
 * @property {boolean} [ignore_eos]
 * @property {{ type: "text" | "json_object" | "json_schema", json_schema?: object }} [response_format]
 * @property {object} [json_schema]
 * @property {string} [regex]
 * @property {string} [grammar]
 *
 * @typedef {object} Chat
 * @property {Message[]} messages
 * @property {string} [model] is ignored
 * @property {boolean} [stream]
 * @property {{ include_usage?: boolean }} [stream_options]
 * @property {{ type: "function", function: { name: string, description?: string, parameters?: object } }[]} [tools]
 * @property {"auto" | "none" | "required" | { type: "function", function: { name: string } }} [tool_choice]
 * @property {boolean} [parallel_tool_calls]
 * @property {boolean} [enable_thinking]
 * @property {string} [reasoning_effort]
 * @property {number} [thinking_token_budget]
 * @property {Record<string, unknown>} [chat_template_kwargs]
 * @property {boolean} [continue_final_message]
 *
 * @typedef {Chat & Sampling} ChatRequest
 * @typedef {"stop" | "length" | "tool_calls"} FinishReason
 * @typedef {{ id: string, created: number, model: string }} Envelope
 * @typedef {ReturnType<typeof usageOf>} Usage
 * @typedef {{ role?: "assistant", content?: string, reasoning_content?: string,
 *   tool_calls?: (ToolCall & { index: number })[] }} Delta
 * @typedef {Envelope & Usage & { object: "chat.completion",
 *   choices: { index: number, message: Message & { content: string | null }, finish_reason: FinishReason }[] }} ChatCompletion
 * @typedef {Envelope & Partial<Usage> & { object: "chat.completion.chunk",
 *   choices: { index: number, delta: Delta, finish_reason: FinishReason | null }[] }} ChatChunk
 */

/** @param {string} model @returns {Envelope} */
function envelope(model) {
  return {
    id: `chatcmpl-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`,
    created: Math.floor(Date.now() / 1000),
    model,
  };
}

/** @param {Result} result @returns {FinishReason} */
function finishReason({ finish, calls }) {
  return finish === "cut_short" ? "length" : calls.length ? "tool_calls" : "stop";
}

/** @param {Result} result */
function usageOf({ details }) {
  /** @type {Record<string, number>} */
  const { prompt_tokens, completion_tokens, cached_tokens, first_token_seconds, decode_tokens_per_second } = details;
  return {
    usage: {
      prompt_tokens,
      completion_tokens,
      total_tokens: prompt_tokens + completion_tokens,
      prompt_tokens_details: { cached_tokens },
    },
    timings: { prompt_ms: first_token_seconds * 1000, predicted_per_second: decode_tokens_per_second },
  };
}

/** @param {string} model @param {Result} result @returns {ChatCompletion} */
export function wholeAnswer(model, result) {
  const message = { ...result.details.message, content: result.text || (result.calls.length ? null : "") };
  return {
    ...envelope(model),
    object: "chat.completion",
    choices: [{ index: 0, message, finish_reason: finishReason(result) }],
    ...usageOf(result),
  };
}

/**
 * @param {string} model @param {AsyncIterable<Result>} results @param {boolean} withUsage
 * @returns {AsyncGenerator<ChatChunk, void>}
 */
export async function* streamedAnswer(model, results, withUsage) {
  const common = { ...envelope(model), object: /** @type {const} */ ("chat.completion.chunk") };
  /** @type {Delta} */
  let delta = { role: "assistant", content: "" };
  for await (const result of results) {
    const { finish, text, reasoning, calls } = result;
    if (!finish && text) delta.content = text;
    if (!finish && reasoning) delta.reasoning_content = reasoning;
    if (!finish && calls.length)
      delta.tool_calls = calls.map(({ id, ...call }, index) => ({ index, id, type: "function", function: call }));
    yield { ...common, choices: [{ index: 0, delta, finish_reason: finish ? finishReason(result) : null }] };
    if (finish && withUsage) yield { ...common, choices: [], ...usageOf(result) };
    delta = {};
  }
}
