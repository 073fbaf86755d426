#include <algorithm>
#include <cstdio>
#include <exception>
#include <new>
#include <span>

#include "api/lifetime.h"
#include "base/error.h"
#include "base/json_writer.h"
#include "base/kernel_fault.h"
#include "base/os/unfinished.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/parser.h"

namespace ulpscope::cli {
namespace {

// A command line that does not parse still says where its reports go.
Arguments report_options_in(std::span<const char* const> words) {
  Arguments arguments;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string word = words[i];
    const std::string option = word.substr(0, word.find('='));
    if (option != "--junit" && option != "--html") continue;
    if (option != word) {
      arguments.add(option, {word.substr(option.size() + 1)});
    } else if (i + 1 < words.size() && words[i + 1][0] != '-') {
      arguments.add(option, {words[i + 1]});
    }
  }
  return arguments;
}

int run(int argc, const char* const* argv) {
  const std::vector<Command> commands = all_commands();
  std::optional<Invocation> invocation;
  try {
    invocation = parse_command_line(commands, argc, argv);
  } catch (const Error& error) {
    write_error_reports(report_options_in({argv, argv + argc}), error.what());
    throw;
  }
  if (!invocation) return kExitSuccess;
  const Arguments& arguments = invocation->arguments;
  int status = kExitError;
  as_command(arguments, [&] {
    with_requested_resources(arguments, [&] { status = invocation->command->run(arguments); });
    require(std::fflush(stdout) == 0 && std::ferror(stdout) == 0, "cannot write to standard output. Is the disk full?");
  });
  return status;
}

int report_error(std::string_view message, bool json) {
  if (json) {
    JsonWriter writer;
    writer.begin_object().member("schema", kJsonSchema).member("error", message).end_object();
    std::puts(writer.text().c_str());
  }
  std::fputs(fmt::format("ulpscope: {}\n", printable(message)).c_str(), stderr);
  return kExitError;
}

int report_fault(const KernelFault& fault, bool json) {
  if (json) {
    JsonWriter writer;
    writer.begin_object().member("schema", kJsonSchema).member("verdict", "differs");
    writer.key("fault").begin_object().member("kind", fault.kind()).member("detail", fault.what()).end_object();
    std::puts(writer.end_object().text().c_str());
  }
  std::fputs(fmt::format("ulpscope: {}\n", printable(fault.what())).c_str(), stderr);
  return kExitDiffers;
}

}  // namespace
}  // namespace ulpscope::cli

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): reporting fails only without any memory.
  ulpscope::remove_unfinished_on_signals();
  // --json is looked for before parsing, so that a usage error is JSON too.
  const auto* const own_end = std::find(argv, argv + argc, std::string_view("--"));
  const bool json = std::find(argv, argv + argc, std::string_view("--json")) < own_end;
  try {
    return ulpscope::cli::run(argc, argv);
  } catch (const ulpscope::KernelFault& fault) {
    return ulpscope::cli::report_fault(fault, json);
  } catch (const std::bad_alloc&) {
    return ulpscope::cli::report_error("out of memory. Try smaller inputs.", json);
  } catch (const std::exception& error) {
    return ulpscope::cli::report_error(error.what(), json);
  }
}
