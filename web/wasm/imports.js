// For Emscripten: defines each host_NAME that the C++ declares, as a call to the worker's Module.host.NAME. A call from
// another thread waits for the worker's.
const names = `answer_size take_answer failed_for_memory threads processors free_memory
  compile_regex match_regex category lowercase raised normal_form grapheme
  find_gpu create_buffer write copy compile bind dispatch start_read finish_read release`;

for (const name of names.split(/\s+/)) {
  addToLibrary({
    [`host_${name}`]: eval(`(a, b, c, d, e, f) => Module["host"]["${name}"](a, b, c, d, e, f)`),
    [`host_${name}__proxy`]: "sync",
  });
}
