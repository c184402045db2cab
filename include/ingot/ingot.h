/* Ingot's C API. docs/library.md is its manual.
 *
 * Work is a job: a call starts it and returns at once, and ingot_wait collects it. A model's jobs run together, in one
 * batch, from any number of threads. One job is for one thread at a time.
 *
 * Text is UTF-8. `options` is a JSON object, or NULL, and an unknown option is an error. An input that is NULL is read
 * from the options under the argument's name, which is how to give token ids for a text, or a text that holds NUL.
 *
 * No function prints, exits or throws. Later versions only add functions, options, statuses, and members at the end of
 * ingot_result. */
#ifndef INGOT_INGOT_H
#define INGOT_INGOT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming) */

typedef struct ingot_model ingot_model;
typedef struct ingot_job ingot_job;

typedef enum ingot_status {
  INGOT_OK = 0,
  INGOT_BAD_INPUT = 1,    /* malformed, unsupported or past a limit */
  INGOT_NOT_FOUND = 2,    /* no such file or model */
  INGOT_CONTEXT_FULL = 3, /* the prompt has more tokens than the context holds */
  INGOT_OUT_OF_MEMORY = 4,
  INGOT_INTERRUPTED = 5, /* the progress callback asked to stop */
  INGOT_SYSTEM = 6       /* the disk, network, device or arithmetic failed */
} ingot_status;

typedef enum ingot_finish {
  INGOT_UNFINISHED = 0, /* this is a piece of a stream */
  INGOT_COMPLETE = 1,
  INGOT_CUT_SHORT = 2 /* by max_tokens, or by the end of the context */
} ingot_finish;

typedef struct ingot_message {
  const char* role; /* system, user, assistant or tool */
  const char* content;
  const char* more; /* NULL, or a JSON object with other members of OpenAI's message, such as tool_call_id */
} ingot_message;

typedef struct ingot_call {
  const char* id;
  const char* name;
  const char* arguments; /* a JSON object */
} ingot_call;

/* It belongs to its job, and lasts until the next call on that job. What does not apply is empty; no text is NULL. */
typedef struct ingot_result {
  ingot_finish finish;
  const char* text;
  size_t text_size;
  const char* reasoning;
  size_t reasoning_size;
  const ingot_call* calls;
  size_t call_count;
  const int32_t* tokens;
  size_t token_count;
  const float* values; /* row by row */
  size_t rows;
  size_t columns;
  const char* details; /* a JSON object: counts, times, log probabilities, and the reply as a message */
} ingot_result;

/* Returns 0 to go on. It may be called on another thread, and only until ingot_open returns. */
typedef int (*ingot_progress)(void* context, const char* task, int64_t done, int64_t total);

const char* ingot_version(void);
/* Why the last call on this thread failed. It lasts until the next one that does. */
const char* ingot_last_error(void);

/* `name` is a path or a Hugging Face name. This downloads what is needed, and loads it. `progress` may be NULL. */
ingot_status ingot_open(const char* name, const char* options, ingot_progress progress, void* context,
                        ingot_model** model);
/* Its jobs go on, and its memory is freed with the last of them. NULL is allowed. */
void ingot_close(ingot_model* model);
/* The most tokens in a prompt and its answer. */
int32_t ingot_context(const ingot_model* model);

/* These give text, reasoning, calls and tokens. */
ingot_status ingot_generate(ingot_model* model, const char* prompt, const char* options, ingot_job** job);
ingot_status ingot_chat(ingot_model* model, const ingot_message* messages, size_t count, const char* options,
                        ingot_job** job);

/* These give values: an embedding; one relevance; the log probability of each token after the first; and a row of
 * logits for each token. */
ingot_status ingot_embed(ingot_model* model, const char* text, const char* options, ingot_job** job);
ingot_status ingot_rerank(ingot_model* model, const char* query, const char* document, const char* options,
                          ingot_job** job);
ingot_status ingot_score(ingot_model* model, const int32_t* tokens, size_t count, const char* options, ingot_job** job);
ingot_status ingot_logits(ingot_model* model, const int32_t* tokens, size_t count, const char* options,
                          ingot_job** job);

/* These give tokens, and text. */
ingot_status ingot_tokenize(ingot_model* model, const char* text, const char* options, ingot_job** job);
ingot_status ingot_detokenize(ingot_model* model, const int32_t* tokens, size_t count, const char* options,
                              ingot_job** job);

/* Gives the whole result, or NULL once `milliseconds` have passed; -1 waits for as long as it takes. With the option
 * "stream": true, pieces come first, which add up to the whole. */
ingot_status ingot_wait(ingot_job* job, int32_t milliseconds, const ingot_result** result);
/* Cancels the job if it is still running. NULL is allowed. */
void ingot_release(ingot_job* job);

/* NOLINTEND(modernize-use-using, readability-identifier-naming) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
