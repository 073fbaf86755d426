#pragma once

// Queries to the operating system about this process and the machine.

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <filesystem>

namespace ulpscope::os {

int process_id();
// The file of the running program.
std::filesystem::path own_program();
bool is_terminal(std::FILE* stream);

// A monotonic clock that advances every few milliseconds, and is several times cheaper to read than steady_clock.
std::chrono::nanoseconds coarse_time();

// The machine's memory, in bytes.
size_t physical_memory();
// Hands freed memory back to the system. The C library otherwise keeps what lies between blocks that are in use.
void trim_heap();

}  // namespace ulpscope::os
