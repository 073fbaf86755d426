#include "api/exec.h"

#include <fmt/core.h>

#include "base/json_writer.h"
#include "base/text.h"
#include "cli/commands.h"

namespace ulpscope::cli {
namespace {

int exec_and_report(const Arguments& arguments) {
  const ExecResult result = exec_program(arguments);
  const std::vector<std::string> waivers = arguments.all("--waive");
  if (arguments.json()) {
    JsonWriter json;
    json.begin_object()
        .member("schema", kJsonSchema)
        .member("status", result.status)
        .member("launches", result.launches);
    fmt::print("{}\n", json.end_object().text());
  } else if (result.launches == 0) {
    fmt::print(stderr, "ulpscope: the program launched no kernel\n");
  } else {
    fmt::print(stderr, "ulpscope: no fault in {} launch{} on the PTX interpreter with the {} unit{}\n", result.launches,
               result.launches == 1 ? "" : "es", printable(result.unit),
               waivers.empty() ? "" : ", waiving " + printable(join(waivers, " and ")));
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
