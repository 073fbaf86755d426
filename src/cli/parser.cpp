#include "cli/parser.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"

namespace ulpscope::cli {
namespace {

constexpr std::string_view kFooter = R"(Examples:
  ulpscope check model.onnx dump/ --inputs inputs.npz --precision f16
  ulpscope diff reference.npz dump/
  ulpscope check --help

The exit status is 0 for a pass, 1 if something differs, 2 for an error, and 3 if the evidence is too weak for a pass.)";

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options = command.options;
  options.push_back({"--json", "", "Print the result, alone, as JSON"});
  options.push_back(kThreadsOption);
  return options;
}

void declare(CLI::App& app, const Option& option) {
  const std::string names(option.names);
  const std::string help(option.help);
  if (option.is_switch()) {
    app.add_flag(names, help)->disable_flag_override();
    return;
  }
  CLI::Option* declared = app.add_option(names, CLI::callback_t{}, help);
  declared->type_name(std::string(option.value))->required(option.required);
  if (option.repeats) declared->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (option.repeats && !option.names.starts_with('-')) declared->allow_extra_args();
}

// Returns a command's examples, each after a line break. A group shows the first example of each of its commands.
std::string examples_of(const Command& command) {
  std::string text;
  for (const Command& inner : command.subcommands) text += fmt::format("\n  {}", inner.examples.front());
  for (const std::string_view example : command.examples) text += fmt::format("\n  {}", example);
  return text;
}

void declare(CLI::App& parent, std::span<const Command> commands) {
  parent.require_subcommand(0, 1);
  for (const Command& command : commands) {
    CLI::App& app = *parent.add_subcommand(std::string(command.name), std::string(command.summary));
    app.footer("Examples:" + examples_of(command));
    if (command.run == nullptr) {
      declare(app, command.subcommands);
    } else {
      for (const Option& option : options_of(command)) declare(app, option);
    }
  }
}

// The words of the command as far as it was understood, such as "ulpscope mma dot".
std::string command_words(const CLI::App& app) {
  const auto chosen = app.get_subcommands();
  return chosen.empty() ? app.get_name() : app.get_name() + " " + command_words(*chosen.front());
}

Invocation collect(const CLI::App& root, const CLI::App& parent, std::span<const Command> commands) {
  std::vector<std::string_view> names;
  for (const Command& command : commands) {
    names.push_back(command.name);
    const CLI::App& app = *parent.get_subcommand(std::string(command.name));
    if (!app.parsed()) continue;
    if (command.run == nullptr) return collect(root, app, command.subcommands);
    Invocation invocation{.command = &command};
    for (const Option& option : options_of(command)) {
      const CLI::Option& given = *app.get_option(std::string(option.key()));
      for (const std::string& value : given.results()) invocation.arguments.add(option.key(), {value});
    }
    return invocation;
  }
  fail("a command is needed: {}. Try `{} --help`.", join(names, ", "), command_words(root));
}

}  // namespace

std::optional<Invocation> parse_command_line(std::span<const Command> commands, int argc, const char* const* argv) {
  CLI::App app(
      "Tells whether a port of a neural network differs from its reference by rounding or by a bug, and where.",
      "ulpscope");
  app.set_version_flag("--version", fmt::format("ulpscope {}", version()));
  app.get_formatter()->column_width(34);
  app.footer(std::string(kFooter));
  declare(app, commands);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    fail("{}. Try `{} --help`.", error.what(), command_words(app));
  }
  return collect(app, app, commands);
}

}  // namespace ulpscope::cli
