#include "launch/nvcc.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <vector>

#include "base/error.h"
#include "base/os/process.h"
#include "base/text.h"
#include "launch/ptx_cache.h"
#include "ptx/program/architecture.h"

namespace ulpscope {
namespace {

// A launch file may come from anyone, and other flags of nvcc run programs or write files.
constexpr auto kAllowedFlags = std::to_array<std::string_view>({"-D?*",
                                                                "-U?*",
                                                                "-I?*",
                                                                "-O?",
                                                                "-G",
                                                                "-lineinfo",
                                                                "-arch=*",
                                                                "-std=*",
                                                                "--std=*",
                                                                "-use_fast_math",
                                                                "--use_fast_math",
                                                                "-ftz=*",
                                                                "--ftz=*",
                                                                "-fmad=*",
                                                                "--fmad=*",
                                                                "-prec-div=*",
                                                                "--prec-div=*",
                                                                "-prec-sqrt=*",
                                                                "--prec-sqrt=*",
                                                                "--expt-relaxed-constexpr",
                                                                "--extended-lambda"});

// nvcc hands its arguments to a shell, in double quotes.
bool is_safe_in_a_shell(std::string_view argument) { return argument.find_first_of("$`\"\\\n") == argument.npos; }

std::vector<std::string> nvcc_command(const Launch& launch, const Pass& pass) {
  const auto has = [&](std::string_view start) {
    return std::ranges::any_of(pass.nvcc_flags, [&](const std::string& flag) { return flag.starts_with(start); });
  };
  std::vector<std::string> command = {"nvcc", "-ptx", "-o", "-"};
  if (!has("-arch=")) command.push_back(fmt::format("-arch={}", ptx::architecture_of(launch.unit).target));
  if (!has("-G") && !has("-lineinfo")) command.emplace_back("-lineinfo");
  const std::filesystem::path folder = std::filesystem::path(launch.path).parent_path();
  for (const std::string& flag : pass.nvcc_flags) {
    require(flag != "-D" && flag != "-U" && flag != "-I", "line {}: write {} and its value as one word, as in {}name.",
            pass.line, flag, flag);
    require(
        std::ranges::any_of(kAllowedFlags, [&](std::string_view glob) { return glob_matches(glob, flag); }),
        "line {}: a launch file cannot give nvcc the flag {}. Compile with `nvcc -ptx` yourself, and name the .ptx.",
        pass.line, quote(flag));
    command.push_back(flag.starts_with("-I") ? "-I" + (folder / flag.substr(2)).string() : flag);
  }
  // A name that starts with a dash would be a flag.
  command.push_back(pass.source.starts_with('-') ? "./" + pass.source : pass.source);
  for (const std::string& argument : command) {
    require(is_safe_in_a_shell(argument), "line {}: nvcc would let a shell read {}. Leave out $, `, \" and \\.",
            pass.line, quote(argument));
  }
  return command;
}

// Reads the rule that -MD writes for make, in which a backslash continues a line or escapes a space.
std::vector<std::string> dependencies_in(std::string_view rule) {
  std::vector<std::string> words(1);
  for (size_t at = 0; at < rule.size(); ++at) {
    if (rule.substr(at).starts_with("\\ ")) {
      words.back() += rule[++at];
    } else if (rule[at] != '\\' && std::isspace(static_cast<unsigned char>(rule[at])) == 0) {
      words.back() += rule[at];
    } else {
      words.emplace_back();
    }
  }
  std::erase(words, "");
  const auto colon = std::ranges::find_if(words, [](const std::string& word) { return word.ends_with(':'); });
  return {colon == words.end() ? colon : colon + 1, words.end()};
}

std::string first_error_in(const std::string& log) {
  const size_t found = std::min({log.find("error"), log.find("fatal")});
  const size_t start = found == log.npos ? 0 : log.rfind('\n', found) + 1;
  return log.substr(start, log.find('\n', start) - start);
}

}  // namespace

std::string compile_to_ptx(const Launch& launch, const Pass& pass) {
  std::vector<std::string> command = nvcc_command(launch, pass);
  const std::optional<std::string> nvcc = find_program("nvcc");
  require(nvcc.has_value(),
          "{} needs nvcc, which is not on PATH. Compile it elsewhere with `nvcc -ptx`, and name the .ptx.",
          pass.source);
  command[0] = *nvcc;
  const PtxCache cache(command);
  if (std::optional<std::string> ptx = cache.find()) return std::move(*ptx);

  const Collector output;
  const Collector log;
  const Collector rule;
  command.insert(command.end(), {"-MD", "-MF", rule.path()});
  if (run_process(command, {output.descriptor(), log.descriptor()}) != 0)
    fail("nvcc could not compile {}: {}", pass.source, first_error_in(log.text()));
  std::string ptx = output.text();
  cache.keep(ptx, dependencies_in(rule.text()));
  return ptx;
}

}  // namespace ulpscope
