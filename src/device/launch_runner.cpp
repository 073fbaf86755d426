#include "device/launch_runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "device/device.h"
#include "launch/ptx_source.h"
#include "ptx/syntax/parser.h"

namespace ulpscope::ptx {
namespace {

// The captures of one form of instruction, from all passes of one name.
struct CaptureGroup {
  std::string label;
  const MatrixForm* form = nullptr;
  MmaCaptureSet::Matrices codes;
};

constexpr std::string_view kMatrixNames = "ABCD";

// What kernels print goes to standard error, since the report has standard output.
void show_printed(std::string_view text) {
  if (!text.empty()) fmt::print(stderr, "{}{}", printable_output(text), text.ends_with('\n') ? "" : "\n");
}

// A variable in constant or global memory that a pass copies a buffer to.
struct SymbolCopy {
  std::string_view symbol;
  size_t buffer;
};

// Refuses a name that the kernel does not use, and a buffer that is too large.
std::vector<SymbolCopy> symbol_copies(const Launch& launch, const Pass& pass, const Program& program) {
  std::vector<SymbolCopy> copies;
  for (const auto& [name, buffer] : pass.symbols) {
    const size_t before = copies.size();
    const auto consider = [&](const Variable& variable) {
      const std::string own = demangled(variable.name);
      if (own != name && !own.ends_with("::" + name)) return;
      const LaunchBuffer& source = launch.buffers[buffer];
      require(std::cmp_less_equal(source.size_in_bytes(), variable.size), "{} has {} bytes, and {} only {}.",
              quote(source.name), source.size_in_bytes(), quote(own), variable.size);
      copies.push_back({variable.name, buffer});
    };
    for (const Variable& variable : program.variables) {
      if (variable.space == Space::constant) consider(variable);
    }
    for (const auto& [slot, variable] : program.globals) consider(variable);
    require(copies.size() == before + 1, "{} uses {} __constant__ or __device__ variable named {}.", quote(pass.entry),
            copies.size() == before ? "no" : "more than one", quote(name));
  }
  return copies;
}

bool covers_any(const Waiver& waiver, const Program& program) {
  return std::ranges::any_of(program.code,
                             [&](const Instruction& one) { return waiver.covers(*program.module, *one.statement); });
}

LaunchShape shape_of(const Pass& pass) {
  return {.grid = pass.grid, .block = pass.block.value_or(Dim3{1, 1, 1}), .dynamic_shared = pass.shared_memory};
}

class Interpreter : public Runner {
 public:
  Interpreter(const Launch& launch, bool checks_faults)
      : launch_(launch),
        device_({launch.unit, launch.step_limit.value_or(kDefaultStepLimit), launch.waivers, checks_faults,
                 launch.captures_mma}) {
    for (const LaunchBuffer& buffer : launch.buffers) {
      require(buffer.size_in_bytes() <= kLargestBuffer,
              "line {}: {} has 4 GiB or more, which is too much for the interpreter.", buffer.line, quote(buffer.name));
    }
    const std::vector<PtxKernel> kernels = load_ptx_kernels(launch);
    std::map<const PtxSource*, LoadedModule*> modules;
    for (size_t index = 0; index < kernels.size(); ++index) {
      const auto& [source, symbol] = kernels[index];
      LoadedModule*& module = modules[source.get()];
      if (module == nullptr) module = &device_.load(parse_module(source->text, source->name, source->is_transient));
      const Kernel& kernel = *kernels_.emplace_back(&device_.kernel(*module, symbol));
      const Pass& pass = launch.passes[index];
      with_context(fmt::format("line {}", pass.line), [&] {
        device_.fitted(kernel, shape_of(pass));
        std::vector<size_t> sizes(pass.arguments.size());
        std::ranges::transform(pass.arguments, sizes.begin(), &PassArgument::size);
        check_arguments(kernel, sizes);
        symbol_copies_.push_back(symbol_copies(launch, pass, kernel.program));
      });
      if (!launch.captures_mma) continue;
      for (const MatrixForm& form : kernel.program.matrix_forms) capture_group(pass, form);
    }
    require(!launch.captures_mma || !captures_.empty(),
            "--capture-mma has nothing to capture: no kernel here has an mma or a wmma.");
    for (const Waiver& waiver : launch.waivers) {
      require(std::ranges::any_of(kernels_, [&](const Kernel* kernel) { return covers_any(waiver, kernel->program); }),
              "the waiver {} names no line of these kernels. Has the line moved?", quote(waiver.text()));
    }
  }

  std::string description() const override {
    std::set<std::string> units;
    for (const Kernel* kernel : kernels_) {
      const Program* program = &kernel->program;
      if (std::ranges::none_of(program->matrix_forms, [](const MatrixForm& form) { return form.mma.has_value(); }))
        continue;
      const int target = program->module->target;
      units.insert(launch_.unit != nullptr
                       ? fmt::format(" with the {} unit", launch_.unit->name)
                       : fmt::format(" with the {} unit, as for sm_{}", architecture_of_target(target).name, target));
    }
    std::vector<std::string> waivers(launch_.waivers.size());
    std::ranges::transform(launch_.waivers, waivers.begin(), &Waiver::text);
    return "the PTX interpreter" + join(units, ", and") +
           (waivers.empty() ? "" : ", waiving " + join(waivers, " and "));
  }

  void start(std::span<const std::optional<Bytes>> contents) override {
    contents_.assign(contents.begin(), contents.end());
    restart();
  }

  void run_pass(size_t index) override {
    const Pass& pass = launch_.passes[index];
    KernelOutput output;
    try {
      launch_pass(index, output);
    } catch (const KernelFault& fault) {
      show_printed(output.printed);
      throw KernelFault(fault.kind(), fmt::format("in {}, {}", quote(pass.name), fault.what()));
    }
    passes_run_ = index + 1;
    show_printed(output.printed);
    const std::vector<MatrixForm>& forms = kernels_[index]->program.matrix_forms;
    for (size_t form = 0; launch_.captures_mma && form < forms.size(); ++form) {
      MmaCaptureSet::check_size(captured_bytes_ += form == 0 ? output.captures.bytes() : 0);
      MmaCaptureSet::append(capture_group(pass, forms[form]).codes, output.captures.of(form));
    }
  }

  Bytes read(size_t buffer) override {
    const Allocation& allocation = allocation_of(buffer);
    if (!is_all_written(allocation.states)) report_unwritten(buffer);
    return Bytes::adopt(std::vector(allocation.data.begin(), allocation.data.end()));
  }

  std::vector<std::string> doubts() override {
    std::vector<std::string> doubts;
    std::set<std::pair<const LoadedModule*, std::string_view>> given;
    for (size_t index = 0; index < kernels_.size(); ++index) {
      const Kernel& kernel = *kernels_[index];
      for (const SymbolCopy& copy : symbol_copies_[index]) given.emplace(&kernel.module, copy.symbol);
      for (const Variable& variable : kernel.program.variables) {
        // An object of an empty class has one byte.
        const bool is_unset = variable.space == Space::constant && variable.initial.empty() && variable.size > 1;
        if (!is_unset || given.contains({&kernel.module, variable.name})) continue;
        doubts.push_back(
            fmt::format("{} reads the constant variable {} as zeros. If the host sets it, name a buffer "
                        "for it in the pass's symbols",
                        quote(launch_.passes[index].name), quote(demangled(variable.name))));
      }
    }
    return doubts;
  }

  std::vector<std::string> capture_names() const override {
    std::vector<std::string> names;
    for (const CaptureGroup& group : captures_) {
      for (const char matrix : kMatrixNames) names.push_back(fmt::format("mma.{}.{}", group.label, matrix));
    }
    return names;
  }

  std::optional<Tensor> capture(size_t index) override {
    const CaptureGroup& group = captures_[index / kMatrixNames.size()];
    const size_t matrix = index % kMatrixNames.size();
    if (group.codes[matrix].empty()) return std::nullopt;
    const Fragment& fragment = group.form->fragments[std::min<size_t>(matrix, 2)];
    Shape shape = {std::ssize(group.codes[matrix]) / bytes_of(fragment.format) / fragment.rows / fragment.columns,
                   fragment.rows, fragment.columns};
    if (fragment.role == MatrixRole::b) std::swap(shape[1], shape[2]);
    return Tensor(fragment.format, shape, Bytes::adopt(group.codes[matrix]));
  }

 private:
  CaptureGroup& capture_group(const Pass& pass, const MatrixForm& form) {
    const std::string label = fmt::format("{}.{}", pass.name, form.name);
    const auto found = std::ranges::find(captures_, label, &CaptureGroup::label);
    return found != captures_.end() ? *found : captures_.emplace_back(CaptureGroup{label, &form});
  }

  Allocation& allocation_of(size_t buffer) { return *device_.memory().find(addresses_[buffer]).allocation; }

  void restart() {
    DeviceMemory& memory = device_.memory();
    for (; !addresses_.empty(); addresses_.pop_back()) memory.free(global_slot(addresses_.back()), false);
    device_.reset_variables();
    passes_run_ = captured_bytes_ = 0;
    for (CaptureGroup& group : captures_) group.codes = {};
    for (size_t index = 0; index < contents_.size(); ++index) {
      const LaunchBuffer& buffer = launch_.buffers[index];
      addresses_.push_back(memory.allocate({.name = "buffer " + quote(buffer.name),
                                            .element_bytes = bytes_of(buffer.format),
                                            .shape = buffer.shape,
                                            .is_scratch = buffer.role == BufferRole::scratch},
                                           buffer.size_in_bytes()));
      const std::optional<Bytes>& bytes = contents_[index];
      if (bytes || !device_.options().checks_faults) allocation_of(index).states = {};
      if (bytes) memory.copy(addresses_.back(), address_of(bytes->data()), bytes->size());
    }
  }

  void launch_pass(size_t index, KernelOutput& output, std::optional<GlobalByte> watched = {}) {
    const Pass& pass = launch_.passes[index];
    Kernel& kernel = *kernels_[index];
    for (const auto& [symbol, buffer] : symbol_copies_[index]) {
      const Allocation& source = allocation_of(buffer);
      require(is_all_written(source.states), "line {}: {} is copied to a variable before all of it is written.",
              pass.line, source.name);
      device_.memory().copy(device_.variable(kernel.module, symbol), addresses_[buffer], source.data.size());
    }
    std::vector<std::vector<std::byte>> bytes;
    bytes.reserve(pass.arguments.size());
    for (const PassArgument& argument : pass.arguments) bytes.push_back(argument.bytes(addresses_));
    const std::vector<std::span<const std::byte>> arguments(bytes.begin(), bytes.end());
    device_.launch(kernel, shape_of(pass), arguments, output, watched);
  }

  // Runs the passes again to find who writes a byte.
  std::string writer_of(size_t buffer, uint64_t byte) {
    const size_t passes = passes_run_;
    restart();
    const Allocation& allocation = allocation_of(buffer);
    for (size_t index = 0; index < passes; ++index) {
      KernelOutput output;
      launch_pass(index, output, GlobalByte{&allocation, byte});
      const auto writer = std::ranges::find(output.watched_accesses, true, &AccessRecord::writes);
      if (writer == output.watched_accesses.end()) continue;
      const LaunchShape shape = device_.fitted(*kernels_[index], shape_of(launch_.passes[index]));
      return fmt::format(" Its neighbour {} is written in {} by {} of {}, at {}.",
                         element_text(byte / allocation.element_bytes, allocation.shape),
                         quote(launch_.passes[index].name), shape.thread_name(writer->thread),
                         shape.block_name(writer->turn.block), kernels_[index]->program.place_of(*writer->instruction));
    }
    return "";
  }

  [[noreturn]] void report_unwritten(size_t buffer) {
    const Allocation& allocation = allocation_of(buffer);
    const std::span<const ByteState> states = allocation.states;
    const int64_t size = allocation.element_bytes;
    int64_t count = 0;
    for (int64_t at = 0; at < std::ssize(states); at += size) {
      if (std::ranges::count(states.subspan(at, size), ByteState::written) < size) ++count;
    }
    const int64_t first =
        std::ranges::find_if(states, [](ByteState state) { return state != ByteState::written; }) - states.begin();
    if (is_copy(states[first])) throw KernelFault(fault_word(FaultKind::unwritten_read), allocation.first_unknown);
    const int64_t neighbour = first > 0 ? first - 1 : std::ranges::find(states, ByteState::written) - states.begin();
    std::string message =
        fmt::format("{} of the {} elements of {} {} never written, first {}.", count, element_count(allocation.shape),
                    allocation.name, count == 1 ? "is" : "are", element_text(first / size, allocation.shape));
    if (neighbour < std::ssize(states)) message += writer_of(buffer, neighbour);
    throw KernelFault(fault_word(FaultKind::unwritten_output), message);
  }

  const Launch& launch_;
  Device device_;
  // These have an entry for each pass.
  std::vector<Kernel*> kernels_;
  std::vector<std::vector<SymbolCopy>> symbol_copies_;
  // These have an entry for each buffer.
  std::vector<std::optional<Bytes>> contents_;
  std::vector<Address> addresses_;
  std::vector<CaptureGroup> captures_;
  size_t captured_bytes_ = 0;
  size_t passes_run_ = 0;
};

}  // namespace

std::unique_ptr<Runner> make_interpreter(const Launch& launch) { return std::make_unique<Interpreter>(launch, true); }

std::unique_ptr<Runner> make_unchecked_interpreter(const Launch& launch) {
  return std::make_unique<Interpreter>(launch, false);
}

}  // namespace ulpscope::ptx
