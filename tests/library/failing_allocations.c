/* failing_allocations MODEL STEP: finds each place from which opening a model and chatting allocate. For every STEPth,
 * a new process fails that allocation, and another fails it and all that follow. Each must give an error that says so,
 * or the right answer, and the model must then answer rightly. Prints how many gave an error. */
#define _GNU_SOURCE
#include <errno.h>
#include <execinfo.h>
#include <ingot/ingot.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kFrames = 6, kSlots = 1 << 20, kPatience = 60, kRefused = 3 };

static long* first_counts; /* by the hash of a place's callers: how many allocations came before its first */
static atomic_long count, first_failure = -1, last_failure = -1;
static atomic_int recording;

static void record(long index) {
  static _Thread_local int inside; /* backtrace may allocate */
  if (inside) return;
  void* frames[kFrames] = {0};
  inside = 1;
  backtrace(frames, kFrames);
  inside = 0;
  uint64_t hash = 0;
  for (int i = 0; i < kFrames; ++i) hash = (hash + (uintptr_t)frames[i]) * 0x9E3779B97F4A7C15U;
  if (first_counts[hash >> 44] == 0) first_counts[hash >> 44] = index;
}

void* __libc_malloc(size_t size);

void* malloc(size_t size) {
  const long index = count++;
  if (recording) record(index);
  if (index < first_failure || index > last_failure) return __libc_malloc(size);
  errno = ENOMEM;
  return NULL;
}

static ingot_status chat(ingot_model* model) {
  static char question[150], turn;
  memset(question, '1', sizeof question - 1);
  question[0] = 'a' + turn++;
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

static int attempt(const char* path, long first, long last) {
  ingot_model* model = NULL;
  alarm(kPatience);
  count = 0;
  first_failure = first;
  last_failure = last;
  ingot_status status =
      ingot_open(path, "{\"device\": \"cpu\", \"threads\": 2, \"context\": 1024}", NULL, NULL, &model);
  if (!status) status = chat(model);
  last_failure = -1;
  if ((status && !strstr(ingot_last_error(), "memory")) || (model && chat(model))) return puts(ingot_last_error()) > 0;
  ingot_close(model);
  return status ? kRefused : 0;
}

/* A new process, so that what is made once is made again. */
static int in_child(const char* path, long first, long last) {
  int status = 0;
  fflush(stdout);
  if (fork() == 0) {
    recording = first < 0;
    exit(attempt(path, first, last));
  }
  wait(&status);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int main(int argc, char** argv) {
  void* frame = NULL;
  backtrace(&frame, 1); /* which loads a library */
  first_counts = mmap(NULL, kSlots * sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (argc != 3 || in_child(argv[1], -1, -1) != 0) return 1;
  int refusals = 0, faults = 0;
  for (long slot = 0, places = 0; slot < kSlots; ++slot) {
    const long first = first_counts[slot];
    if (first == 0 || places++ % atoi(argv[2]) != 0) continue;
    for (int lasting = 0; lasting < 2; ++lasting) {
      const int code = in_child(argv[1], first, lasting ? INT32_MAX : first);
      refusals += code == kRefused;
      if (code != 0 && code != kRefused) faults += printf("%d, from %ld%s\n", code, first, lasting ? " on" : "") > 0;
    }
  }
  printf("%d\n", refusals);
  return faults > 0;
}
