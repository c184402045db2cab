// How much memory the process has and may still take.
#pragma once

#include <cstdint>

namespace ingot {

// The least that the machine and the process's control group have to spare. `root` holds proc and sys.
int64_t available_memory_bytes(const char* root = "/");

// The most that the process has had resident.
int64_t peak_memory_bytes();

}  // namespace ingot
