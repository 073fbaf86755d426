#include "cuda/device_runner.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "cuda/driver.h"
#include "launch/ptx_source.h"

namespace ulpscope::cuda {
namespace {

constexpr unsigned char kUnwrittenByte = 0xFF;

constexpr Status kIllegalAddress = 700;
constexpr Status kMisalignedAddress = 716;
constexpr Status kLaunchFailed = 719;

std::string_view fault_kind(Status status) {
  if (status == kIllegalAddress) return "out_of_bounds";
  return status == kMisalignedAddress ? "misaligned" : "device_fault";
}

// A barrier across the grid finds its workspace in these registers, and traps if the launch has provided none.
bool may_synchronize_its_grid(const PtxKernel& kernel) {
  return kernel.source->text.find("%envreg") != std::string::npos;
}

// A context of our own: destroying it frees all that was loaded and allocated, and a host program's is left alone.
class DriverContext {
 public:
  DriverContext() {
    int device = 0;
    std::array<char, 256> name{};
    driver().check(driver().get_device(&device, 0), "find a GPU");
    driver().check(driver().device_name(name.data(), name.size() - 1, device), "name the GPU");
    name_ = name.data();
    driver().check(driver().create_context(&handle_, 0, device), "open the GPU");
    driver().pop_context(nullptr);
  }
  ~DriverContext() { driver_.destroy_context(handle_); }
  DriverContext(const DriverContext&) = delete;
  DriverContext& operator=(const DriverContext&) = delete;

  const std::string& device_name() const { return name_; }

  // Makes the context current on this thread for as long as the result lives.
  auto enter() const {
    driver_.check(driver_.push_context(handle_), "use the GPU");
    const auto leave = [this](Handle) { driver_.pop_context(nullptr); };
    return std::unique_ptr<void, decltype(leave)>(handle_, leave);
  }

 private:
  const Driver& driver_ = driver();
  Handle handle_ = nullptr;
  std::string name_;
};

Handle load_module(const PtxSource& source) {
  std::array<char, 4096> log{};
  std::array options = {kErrorLogOption, kErrorLogSizeOption};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes every option's value as a pointer.
  std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
  Handle module = nullptr;
  const Status status = driver().load_module(&module, source.text.c_str(), 2, options.data(), values.data());
  const std::string_view message = log.data();
  if (status != 0) {
    fail("{}: {}", source.name, message.empty() ? driver().text_of(status) : message.substr(0, message.find('\n')));
  }
  return module;
}

// The driver would read as many bytes as the kernel declares, whatever it is given.
void check_arguments(Handle function, const Pass& pass) {
  std::vector<size_t> sizes;
  size_t offset = 0;
  size_t size = 0;
  while (driver().parameter_info(function, sizes.size(), &offset, &size) == 0) sizes.push_back(size);
  require(sizes.size() == pass.arguments.size(), "line {}: {} takes {} arguments, not {}.", pass.line,
          quote(pass.entry), sizes.size(), pass.arguments.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    require(sizes[i] == pass.arguments[i].size, "line {}: argument {} of {} takes {} bytes, not {}.", pass.line, i + 1,
            quote(pass.entry), sizes[i], pass.arguments[i].size);
  }
}

class DeviceRunner : public Runner {
 public:
  explicit DeviceRunner(const Launch& launch) : launch_(launch), kernels_(load_ptx_kernels(launch)) {
    const auto entered = context_.enter();
    std::map<const PtxSource*, Handle> modules;
    for (size_t index = 0; index < kernels_.size(); ++index) {
      Handle& module = modules[kernels_[index].source.get()];
      if (module == nullptr) module = load_module(*kernels_[index].source);
      Handle& function = functions_.emplace_back();
      driver().check(driver().get_function(&function, module, kernels_[index].symbol.c_str()), "find the kernel");
      check_arguments(function, launch.passes[index]);
    }
    for (const LaunchBuffer& buffer : launch.buffers) {
      driver().check(driver().allocate(&addresses_.emplace_back(), std::max<size_t>(buffer.size_in_bytes(), 1)),
                     "allocate " + quote(buffer.name));
    }
  }

  std::string description() const override { return context_.device_name(); }

  void start(std::span<const std::optional<Bytes>> contents) override {
    const auto entered = context_.enter();
    for (size_t index = 0; index < contents.size(); ++index) {
      const size_t size = launch_.buffers[index].size_in_bytes();
      const std::optional<Bytes>& bytes = contents[index];
      driver().check(bytes ? driver().upload(addresses_[index], bytes->data(), size)
                           : driver().fill(addresses_[index], kUnwrittenByte, size),
                     "fill " + quote(launch_.buffers[index].name));
    }
  }

  void run_pass(size_t index) override {
    const auto entered = context_.enter();
    const Pass& pass = launch_.passes[index];
    std::vector<std::vector<std::byte>> arguments;
    std::vector<void*> pointers;
    pointers.reserve(pass.arguments.size());
    for (const PassArgument& argument : pass.arguments) {
      pointers.push_back(arguments.emplace_back(argument.bytes(addresses_)).data());
    }
    driver().check(
        driver().set_attribute(functions_[index], kDynamicSharedMemoryAttribute, static_cast<int>(pass.shared_memory)),
        fmt::format("give {} {} bytes of shared memory", quote(pass.name), pass.shared_memory));
    const Extents3 block = pass.block.value_or(Extents3{1, 1, 1});
    driver().check(driver().launch(functions_[index], pass.grid[0], pass.grid[1], pass.grid[2], block[0], block[1],
                                   block[2], pass.shared_memory, nullptr, pointers.data(), nullptr),
                   "launch " + quote(pass.name));
    const Status status = driver().synchronize();
    if (status == 0) return;
    require(status != kLaunchFailed || !may_synchronize_its_grid(kernels_[index]),
            "{} stopped on {}, most likely at a grid.sync(). That needs a cooperative launch, which --device cuda does "
            "not make. The interpreter runs it.",
            quote(pass.name), description());
    throw KernelFault(std::string(fault_kind(status)),
                      fmt::format("{} failed on {}: {}. Without --device cuda, the interpreter says where.",
                                  quote(pass.name), description(), driver().text_of(status)));
  }

  Bytes read(size_t buffer) override {
    const auto entered = context_.enter();
    std::vector<std::byte> bytes(launch_.buffers[buffer].size_in_bytes());
    driver().check(driver().download(bytes.data(), addresses_[buffer], bytes.size()),
                   "read " + quote(launch_.buffers[buffer].name));
    return Bytes::adopt(std::move(bytes));
  }

 private:
  const Launch& launch_;
  DriverContext context_;
  // There is a kernel and a function for each pass.
  std::vector<PtxKernel> kernels_;
  std::vector<Handle> functions_;
  std::vector<Address> addresses_;
};

}  // namespace

std::unique_ptr<Runner> make_device_runner(const Launch& launch) {
  require(!launch.captures_mma, "--capture-mma needs the interpreter, so it does not go with --device cuda.");
  for (const Pass& pass : launch.passes) {
    require(pass.symbols.empty(), "line {}: symbols need the interpreter, so they do not go with --device cuda.",
            pass.line);
  }
  return std::make_unique<DeviceRunner>(launch);
}

}  // namespace ulpscope::cuda
