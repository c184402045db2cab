/* failing_allocations MODEL: fails the first large allocation of a chat, then the second, and so on. Each must give an
 * error that says so, or the right answer, and the model must then answer rightly. Prints how many gave an error. */
#include <errno.h>
#include <ingot/ingot.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* nlohmann's JSON takes a little memory to free a value, in a destructor, where a failure cannot be caught. */
enum { kLarge = 512 };

void* __libc_malloc(size_t size);
static atomic_long countdown = -1;

void* malloc(size_t size) {
  if (size < kLarge || atomic_fetch_sub(&countdown, 1) != 0) return __libc_malloc(size);
  errno = ENOMEM;
  return NULL;
}

static ingot_status chat(ingot_model* model) {
  static char question[700];
  memset(question, '1', sizeof question - 1);
  question[0] = 'a' + rand() % 26;
  const ingot_message message = {"user", question, NULL};
  const char* options = "{\"stream\": true, \"logprobs\": 2, \"regex\": \"alpha [a-z]+\"}";
  ingot_job* job = NULL;
  const ingot_result* result = NULL;
  ingot_status status = ingot_chat(model, &message, 1, options, &job);
  while (!status && !(result && result->finish)) status = ingot_wait(job, -1, &result);
  if (!status && strcmp(result->text, "alpha beta") != 0) exit(printf("a wrong answer: %s\n", result->text) > 0);
  ingot_release(job);
  return status;
}

int main(int argc, char** argv) {
  int errors = 0;
  for (long nth = 0, reached = argc == 2; reached; ++nth) {
    ingot_model* model = NULL;
    countdown = nth;
    ingot_status status = ingot_open(argv[1], "{\"threads\": 2, \"context\": 1024}", NULL, NULL, &model);
    if (!status) status = chat(model);
    reached = atomic_exchange(&countdown, -1) < 0;
    if (status && !strstr(ingot_last_error(), "memory"))
      return printf("allocation %ld: %s\n", nth, ingot_last_error()) > 0;
    if (model && chat(model)) return printf("after allocation %ld: %s\n", nth, ingot_last_error()) > 0;
    errors += status != INGOT_OK;
    ingot_close(model);
  }
  printf("%d\n", errors);
}
