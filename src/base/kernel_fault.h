#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace ulpscope {

// A defect found by running a kernel. It is a finding about the port and not bad input, so it is not an Error.
class KernelFault : public std::runtime_error {
 public:
  // `kind` is a stable word for scripts, such as "out_of_bounds". The message names the pass, the thread, the buffer
  // and the source line, as far as they are known.
  KernelFault(std::string kind, const std::string& message) : std::runtime_error(message), kind_(std::move(kind)) {}

  const std::string& kind() const { return kind_; }

 private:
  std::string kind_;
};

}  // namespace ulpscope
