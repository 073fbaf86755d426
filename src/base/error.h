#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace ulpscope {

// Input that cannot be used. The message says where, what was found, and what to try.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// This is out of line, so that each of the many checks costs its caller a single call.
[[noreturn]] void throw_error(fmt::string_view message, fmt::format_args arguments);

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> message, const Args&... arguments) {
  throw_error(message, fmt::make_format_args(arguments...));
}

// The arguments are evaluated even when the condition holds: in a hot path write `if (...) fail(...)`.
template <typename... Args>
void require(bool condition, fmt::format_string<const Args&...> message, const Args&... arguments) {
  if (!condition) throw_error(message, fmt::make_format_args(arguments...));
}

// Runs `body`, and puts "where: " before the message of any Error that leaves it.
template <typename Body>
decltype(auto) with_context(std::string_view where, Body&& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail("{}: {}", where, error.what());
  }
}

}  // namespace ulpscope
