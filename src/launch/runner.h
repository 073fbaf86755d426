#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/kernel_fault.h"
#include "launch/launch.h"
#include "tensor/tensor.h"

namespace ulpscope {

// What executes the passes of one Launch: the PTX interpreter, a CUDA device or WebGPU. Its constructor reads the
// sources, and refuses what it cannot run.
class Runner {
 public:
  virtual ~Runner() = default;

  // Describes the runner for the report, such as "the PTX interpreter with the hopper unit".
  virtual std::string description() const = 0;

  // Begins a run, and forgets any before it. `contents` has an entry for each buffer, unset if it starts unwritten.
  virtual void start(std::span<const std::optional<Bytes>> contents) = 0;
  // Called for each pass in order.
  virtual void run_pass(size_t pass) = 0;
  // A copy of what the buffer holds now. Throws a KernelFault where it can tell that a part was never written.
  virtual Bytes read(size_t buffer) = 0;

  // Returns reasons why another device might give other results, such as an access outside a buffer. It is called after
  // the last pass.
  virtual std::vector<std::string> doubts() { return {}; }

  // The operators of a model that these kernels may compute with WGSL's inexact built-in functions.
  virtual std::vector<std::string> inexact_operators() { return {}; }

  // Further outputs that the runner records itself.
  virtual std::vector<std::string> capture_names() const { return {}; }
  // Returns a capture by its index in capture_names(), after the last pass. It is unset if the run never reached its
  // instruction.
  virtual std::optional<Tensor> capture(size_t /*index*/) { return std::nullopt; }
};

// The Launch outlives the runner.
using RunnerFactory = std::unique_ptr<Runner> (*)(const Launch&);

}  // namespace ulpscope
