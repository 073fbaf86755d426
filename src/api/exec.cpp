#include "api/exec.h"

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/kernel_fault.h"
#include "base/os/process.h"
#include "base/os/system.h"
#include "base/text.h"
#include "device/exec_protocol.h"
#include "ptx/program/architecture.h"
#include "ptx/program/waiver.h"

namespace ulpscope {
namespace {

// The dynamic loader ends a process with this status if a library or a symbol is missing.
constexpr int kLoaderFailure = 127;

// Returns the folder of the stand-in CUDA libraries. It lies beside the command in a build folder, and beside the
// command's folder where that is installed.
std::string runtime_folder() {
  const std::filesystem::path own = os::own_program().parent_path();
  for (const std::filesystem::path& prefix : {own, own.parent_path()}) {
    if (std::filesystem::exists(prefix / "lib/ulpscope/libulpscope_cuda.so")) return prefix / "lib/ulpscope";
  }
  fail("exec needs the folder lib/ulpscope, which is installed with the command and is not in {}.",
       own.parent_path().string());
}

std::string prepended(const std::string& first, const char* variable) {
  const char* rest = std::getenv(variable);
  return rest == nullptr || *rest == 0 ? first : first + ":" + rest;
}

ProcessOptions environment_for(const Arguments& arguments, const Collector& records) {
  const std::string unit = arguments.text("--unit");
  if (!unit.empty()) ptx::parse_nvidia_unit(unit);
  for (const std::string& waiver : arguments.all("--waive")) ptx::parse_waiver(waiver);
  const std::optional<double> limit = arguments.number("--step-limit");
  require(!limit || (*limit >= 1 && *limit <= 0x1p53), "--step-limit takes a number from 1 to 2^53.");
  std::vector<std::string> libraries;
  libraries.reserve(exec_protocol::kLibraries.size());
  for (const std::string_view name : exec_protocol::kLibraries) libraries.push_back(fmt::format("as-{}", name));
  // LD_PRELOAD cannot hold a path with a space, so it has bare names.
  return {.output = arguments.json() ? kStandardError : kStandardOutput,
          .environment = {{"LD_LIBRARY_PATH", prepended(runtime_folder(), "LD_LIBRARY_PATH")},
                          {"LD_PRELOAD", prepended(join(libraries, ":"), "LD_PRELOAD")},
                          {exec_protocol::kUnit, unit},
                          {exec_protocol::kStepLimit, limit ? std::to_string(static_cast<int64_t>(*limit)) : ""},
                          {exec_protocol::kWaivers, join(arguments.all("--waive"), "\n")},
                          {exec_protocol::kThreads, arguments.text("--threads")},
                          {exec_protocol::kRecords, records.path()}}};
}

}  // namespace

std::vector<Option> exec_options() {
  return {
      {"PROGRAM", "", "A program that was linked with nvcc's -cudart shared, and its arguments, after --.", true, true},
      {"--unit", "U",
       "The GPU, such as ampere or hopper (default: the newest up to hopper that the program has PTX for)"},
      {"--waive", "KIND@FILE:LINE", "Go on past a known fault, such as race@softmax.cu:12", false, true},
      {"--step-limit", "N", "How many instructions the warps of one block may execute (default: 1e8)"}};
}

ExecResult exec_program(const Arguments& arguments) {
  const std::vector<std::string> command = arguments.all("PROGRAM");
  const Collector records;
  ExecResult result = {.status = run_process(command, environment_for(arguments, records))};
  bool has_ended = false;
  const std::string text = records.text();
  for (const std::string_view record : ptx::split_at(text, '\n')) {
    if (record.empty()) continue;
    const std::string_view word = record.substr(0, record.find(' '));
    const std::string rest(record.substr(std::min(word.size() + 1, record.size())));
    has_ended = word == exec_protocol::kEnded;
    if (word == exec_protocol::kError) throw Error(rest);
    if (word == exec_protocol::kLaunched) {
      ++result.launches;
      result.unit = rest;
    } else if (word == exec_protocol::kRefused) {
      ++result.refusals;
    } else if (!has_ended) {
      throw KernelFault(std::string(word), rest);
    }
  }
  require(result.status != kLoaderFailure || has_ended,
          "{} needs a library or a function that exec does not provide, which the line above names. docs/exec.md lists "
          "those that it does. Build the program without that call.",
          quote(command[0]));
  return result;
}

}  // namespace ulpscope
