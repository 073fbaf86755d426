#include "cudart/runtime.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <new>
#include <set>

#include "base/kernel_fault.h"
#include "base/text.h"
#include "device/exec_protocol.h"
#include "ptx/syntax/parser.h"

namespace ulpscope::cudart {
namespace {

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::vector<ptx::EmbeddedPtx> embedded_ptx(const void* fat_binary) {
  return ptx::read_fat_binary(ptx::fat_binary_at(fat_binary));
}

// The command tells the user why, from the record.
[[noreturn]] void end_process(std::string_view word, std::string_view message, int status) {
  std::fflush(nullptr);
  add_record(word, printable(message));
  _exit(status);
}

template <typename T>
T* immortal() {
  return new T;
}

[[gnu::destructor]] void record_end() { add_record(exec_protocol::kEnded, ""); }

}  // namespace

void add_record(std::string_view word, std::string_view text) {
  const int file = open(setting(exec_protocol::kRecords).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  const std::string line = fmt::format("{} {}\n", word, text);
  const bool is_recorded = file >= 0 && write(file, line.data(), line.size()) == std::ssize(line);
  if (file >= 0) close(file);
  // A process may outlive the command.
  if (!is_recorded && !text.empty() && word != exec_protocol::kLaunched) std::fputs(line.c_str(), stderr);
}

Binary& Runtime::add_binary(std::vector<const void*> fat_binaries) {
  return binaries_.emplace_back(Binary{std::move(fat_binaries)});
}

void Runtime::remove_binary(Binary& binary) {
  binary.fat_binaries.clear();
  std::erase_if(symbols_, [&](const auto& entry) { return entry.second.binary == &binary; });
}

const MatrixUnit& Runtime::default_unit() const {
  std::set<int> targets;
  for (const Binary& binary : binaries_) {
    for (const void* fat_binary : binary.fat_binaries) {
      for (const ptx::EmbeddedPtx& ptx : embedded_ptx(fat_binary)) targets.insert(ptx.target);
    }
  }
  // Code for Blackwell is likely to use instructions that the interpreter lacks, so it is the last resort.
  const auto newer = targets.upper_bound(90);
  const int target = targets.empty() ? 90 : newer == targets.begin() ? *newer : *std::prev(newer);
  return ptx::architecture_of_target(target).unit();
}

ptx::Device& Runtime::device() {
  if (device_) return *device_;
  const std::string unit = setting(exec_protocol::kUnit);
  const std::string limit = setting(exec_protocol::kStepLimit);
  const std::string waivers = setting(exec_protocol::kWaivers);
  ptx::DeviceOptions options = {.unit = unit.empty() ? &default_unit() : &parse_unit(unit),
                                .step_limit = limit.empty() ? ptx::kDefaultStepLimit : std::stoll(limit)};
  for (const std::string_view waiver : ptx::split_at(waivers, '\n')) {
    if (!waiver.empty()) options.waivers.push_back(ptx::parse_waiver(waiver));
  }
  return *(device_ = std::make_unique<ptx::Device>(std::move(options)));
}

Symbol& Runtime::symbol(const void* host, Status otherwise) {
  const auto found = symbols_.find(host);
  if (found == symbols_.end()) throw Refusal{otherwise, "that is no kernel and no device variable of the program."};
  return found->second;
}

ptx::LoadedModule& Runtime::module_of(const Symbol& symbol) {
  const ptx::Architecture& architecture = device().architecture();
  Binary& binary = *symbol.binary;
  for (const void* fat_binary : binary.modules.empty() ? binary.fat_binaries : std::vector<const void*>()) {
    const std::vector<ptx::EmbeddedPtx> all = embedded_ptx(fat_binary);
    const ptx::EmbeddedPtx* chosen = ptx::choose_ptx(all, architecture.capability);
    if (chosen == nullptr) continue;
    const std::string name = fmt::format("{} (as PTX)", program_invocation_short_name);
    binary.modules.push_back(&device().load(ptx::parse_module(chosen->text(), name, true)));
  }
  const auto found = std::ranges::find_if(binary.modules, [&](const ptx::LoadedModule* module) {
    const ptx::Module& source = *module->source;
    const auto function = source.function_index.find(symbol.name);
    const auto variable = source.variable_index.find(symbol.name);
    return (function != source.function_index.end() && source.functions[function->second].is_defined) ||
           (variable != source.variable_index.end() && !source.variables[variable->second].is_extern);
  });
  require(
      found != binary.modules.end(),
      "the program has no PTX of {} that {} can run. Compile it with -arch={}, which keeps the PTX beside the machine "
      "code, or choose another --unit.",
      quote(ptx::short_name(symbol.name)), architecture.name, architecture.target);
  return **found;
}

ptx::Kernel& Runtime::kernel(const void* host) {
  const Symbol& found = symbol(host, kInvalidDeviceFunction);
  return device().kernel(module_of(found), found.name);
}

Address Runtime::variable(const void* host) {
  const Symbol& found = symbol(host, kInvalidSymbol);
  return device().variable(module_of(found), found.name);
}

Status& last_error() {
  static thread_local Status status = kSuccess;
  return status;
}

void refusing(Status status, FunctionRef<void()> body) {
  try {
    body();
  } catch (const Error& error) {
    throw Refusal{status, error.what()};
  }
}

Status call(std::string_view name, FunctionRef<void(Runtime&)> body) noexcept {
  // Programs free their memory from their own destructors, so these are never destroyed.
  static auto* const mutex = immortal<std::mutex>();
  static auto* const runtime = immortal<Runtime>();
  const std::scoped_lock lock(*mutex);
  try {
    body(*runtime);
    return kSuccess;
  } catch (const Refusal& refusal) {
    // Many programs never ask for the error of a launch.
    std::fflush(stdout);
    std::fputs(fmt::format("ulpscope: {} returns an error: {}\n", name, printable(refusal.reason)).c_str(), stderr);
    add_record(exec_protocol::kRefused, "");
    return last_error() = refusal.status;
  } catch (const KernelFault& fault) {
    end_process(fault.kind(), fault.what(), 1);
  } catch (const std::bad_alloc&) {
    end_process(exec_protocol::kError, "out of memory. Try smaller inputs.", 2);
  } catch (const std::exception& error) {
    end_process(exec_protocol::kError, error.what(), 2);
  }
}

}  // namespace ulpscope::cudart
