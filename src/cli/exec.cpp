#include "api/exec.h"

#include <fmt/core.h>

#include <csignal>
#include <cstring>

#include "base/json_writer.h"
#include "base/text.h"
#include "cli/commands.h"

namespace ulpscope::cli {
namespace {

// For a program that a signal ended, a shell reports 128 plus the signal's number.
constexpr int kSignalStatus = 128;

// What keeps "no fault" from meaning that all went well.
std::string reservations(const ExecResult& result) {
  std::string text;
  if (result.refusals > 0) text += fmt::format("; {} of its calls returned an error", result.refusals);
  if (result.status > kSignalStatus && result.status < kSignalStatus + NSIG) {
    text += fmt::format("; the program was ended by a signal ({})", strsignal(result.status - kSignalStatus));
  } else if (result.status != 0) {
    text += fmt::format("; the program failed with status {}", result.status);
  }
  return text;
}

int exec_and_report(const Arguments& arguments) {
  const ExecResult result = exec_program(arguments);
  const std::vector<std::string> waivers = arguments.all("--waive");
  if (arguments.json()) {
    JsonWriter json;
    json.begin_object()
        .member("schema", kJsonSchema)
        .member("status", result.status)
        .member("launches", result.launches)
        .member("refused_calls", result.refusals);
    fmt::print("{}\n", json.end_object().text());
  } else if (result.launches == 0) {
    fmt::print(stderr, "ulpscope: the program launched no kernel{}\n", reservations(result));
  } else {
    fmt::print(stderr, "ulpscope: no fault in {} launch{} on the PTX interpreter with the {} unit{}{}\n",
               result.launches, result.launches == 1 ? "" : "es", printable(result.unit),
               waivers.empty() ? "" : ", waiving " + printable(join(waivers, " and ")), reservations(result));
  }
  return result.status;
}

}  // namespace

Command exec_command() {
  return {.name = "exec",
          .summary = "Run a CUDA program with no GPU, and find faults in its kernels.",
          .examples = {"ulpscope exec --unit hopper -- ./test_gemm 256"},
          .options = exec_options(),
          .run = exec_and_report};
}

}  // namespace ulpscope::cli
