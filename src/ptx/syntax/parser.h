#pragma once

#include <memory>
#include <string>

#include "ptx/syntax/module.h"

namespace ulpscope::ptx {

// `name` stands for the file in messages. Instructions are not looked up yet, so a module may hold kernels that cannot
// be run beside those that can.
std::shared_ptr<const Module> parse_module(std::string text, std::string name, bool is_transient = false);

}  // namespace ulpscope::ptx
