#include "ptx/interpreter.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "launch/ptx_source.h"
#include "ptx/machine/grid.h"
#include "ptx/pass_setup.h"
#include "ptx/program/addresses.h"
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

// Standard output is the report's.
void show_printed(std::string_view text) {
  if (text.empty()) return;
  if (text.ends_with('\n')) text.remove_suffix(1);
  for (const std::string_view line : split_at(text, '\n')) {
    std::vector<std::string> cells;
    for (const std::string_view cell : split_at(line, '\t')) cells.push_back(printable(cell));
    fmt::print(stderr, "{}\n", join(cells, "\t"));
  }
}

bool is_argument(const Pass& pass, size_t buffer) {
  return std::ranges::any_of(pass.arguments, [&](const PassArgument& argument) {
    return std::ranges::count(argument.fields, std::optional(buffer), &ArgumentField::buffer) > 0;
  });
}

// Buffers are large, and memcmp is quick.
bool is_all_written(std::span<const ByteState> states) {
  return states.empty() ||
         (states[0] == ByteState::written && std::memcmp(states.data(), states.data() + 1, states.size() - 1) == 0);
}

class Interpreter : public Runner {
 public:
  Interpreter(const Launch& launch, bool checks_faults) : launch_(launch), checks_faults_(checks_faults) {
    require(slot_of_buffer(launch.buffers.size()) < kFirstVariableSlot, "a launch has at most {} buffers.",
            kFirstVariableSlot - 2);
    for (const LaunchBuffer& buffer : launch.buffers) {
      require(buffer.size_in_bytes() <= kLargestBuffer,
              "line {}: {} has 4 GiB or more, which is too much for the interpreter.", buffer.line, quote(buffer.name));
    }
    const std::vector<PtxKernel> kernels = load_ptx_kernels(launch);
    std::map<const PtxSource*, std::shared_ptr<const Module>> modules;
    std::map<std::pair<const PtxSource*, std::string>, std::shared_ptr<const Program>> linked;
    for (size_t index = 0; index < kernels.size(); ++index) {
      const auto& [source, symbol] = kernels[index];
      auto& module = modules[source.get()];
      if (!module) module = parse_module(source->text, source->name, source->is_transient);
      auto& program = linked[{source.get(), symbol}];
      if (!program) program = std::make_shared<const Program>(link_program(module, symbol, {.unit = launch.unit}));
      programs_.push_back(program);
      const Pass& pass = launch.passes[index];
      with_context(fmt::format("line {}", pass.line), [&] {
        check_pass(pass, *program);
        symbol_copies_.push_back(symbol_copies(launch, pass, *program));
      });
      if (!launch.captures_mma) continue;
      for (const MatrixForm& form : program->matrix_forms) capture_group(pass, form);
    }
    require(!launch.captures_mma || !captures_.empty(),
            "--capture-mma has nothing to capture: no kernel here has an mma or a wmma.");
  }

  std::string description() const override {
    std::set<std::string> units;
    for (const auto& program : programs_) {
      if (std::ranges::none_of(program->matrix_forms, [](const MatrixForm& form) { return form.mma.has_value(); }))
        continue;
      const int target = program->module->target;
      units.insert(launch_.unit != nullptr
                       ? fmt::format(" with the {} unit", launch_.unit->name)
                       : fmt::format(" with the {} unit, as for sm_{}", unit_of_target(target).name, target));
    }
    return "the PTX interpreter" + join(units, ", and");
  }

  void start(std::span<const std::optional<Bytes>> contents) override {
    contents_.assign(contents.begin(), contents.end());
    restart();
  }

  void run_pass(size_t index) override {
    const Pass& pass = launch_.passes[index];
    KernelOutput output;
    try {
      run_grid(kernel_launch(index), output);
    } catch (const KernelFault& fault) {
      show_printed(output.printed);
      throw KernelFault(fault.kind(), fmt::format("in {}, {}", quote(pass.name), fault.what()));
    }
    passes_run_ = index + 1;
    show_printed(output.printed);
    const std::vector<MatrixForm>& forms = programs_[index]->matrix_forms;
    for (size_t form = 0; launch_.captures_mma && form < forms.size(); ++form) {
      MmaCaptureSet::check_size(captured_bytes_ += form == 0 ? output.captures.bytes() : 0);
      MmaCaptureSet::append(capture_group(pass, forms[form]).codes, output.captures.of(form));
    }
  }

  Bytes read(size_t buffer) override {
    const std::vector<ByteState>& states = buffers_[buffer].states;
    if (!is_all_written(states)) report_unwritten(buffer);
    return Bytes::adopt(buffers_[buffer].data);
  }

  std::vector<std::string> doubts() override {
    std::vector<std::string> doubts;
    for (size_t index = 0; index < programs_.size(); ++index) {
      for (const std::string& name : unset_constants(*programs_[index], symbol_copies_[index])) {
        doubts.push_back(
            fmt::format("{} reads the constant variable {} as zeros. If the host sets it, name a buffer "
                        "for it in the pass's symbols",
                        quote(launch_.passes[index].name), quote(name)));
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

  void restart() {
    buffers_.clear();
    variables_.clear();
    passes_run_ = captured_bytes_ = 0;
    for (CaptureGroup& group : captures_) group.codes = {};
    for (size_t index = 0; index < contents_.size(); ++index) {
      const LaunchBuffer& buffer = launch_.buffers[index];
      Allocation allocation = {"buffer " + quote(buffer.name), bytes_of(buffer.format), buffer.shape};
      if (const std::optional<Bytes>& bytes = contents_[index]) {
        allocation.data.assign(bytes->span().begin(), bytes->span().end());
      } else {
        allocation.data.resize(buffer.size_in_bytes());
        if (checks_faults_) allocation.states.resize(allocation.data.size(), ByteState::unwritten);
      }
      allocation.is_scratch = buffer.role == BufferRole::scratch;
      buffers_.push_back(std::move(allocation));
    }
  }

  KernelLaunch kernel_launch(size_t index) {
    const Pass& pass = launch_.passes[index];
    const Program& program = *programs_[index];
    GlobalMemory global;
    for (size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
      Allocation& allocation = buffers_[buffer];
      // What earlier passes have filled is most likely an input of this one, and reading it needs no checks.
      const bool is_filled =
          !allocation.states.empty() && is_argument(pass, buffer) && is_all_written(allocation.states);
      if (is_filled && !allocation.is_scratch) allocation.states = {};
      allocation.may_change =
          launch_.buffers[buffer].role != BufferRole::input && is_argument(pass, buffer) && !is_filled;
      global[slot_of_buffer(buffer)] = &buffers_[buffer];
    }
    // The variables of a module keep their values from one of its passes to the next.
    std::map<size_t, Allocation>& variables = variables_[program.module.get()];
    for (const auto& [slot, variable] : program.globals) {
      const auto [found, is_new] = variables.try_emplace(slot);
      if (!is_new) continue;
      found->second = {.name = "variable " + quote(demangled(variable.name)), .data = variable.initial};
      found->second.data.resize(variable.size);
      found->second.may_change = variable.initial.empty();
    }
    for (auto& [slot, allocation] : variables) global[kFirstVariableSlot + slot] = &allocation;
    GivenConstants constants;
    for (const auto& [space, slot, buffer] : symbol_copies_[index]) {
      const Allocation& source = buffers_[buffer];
      require(is_all_written(source.states), "line {}: {} is copied to a variable before all of it is written.",
              pass.line, source.name);
      if (space == Space::constant) {
        constants[slot] = source.data;
      } else {
        std::ranges::copy(source.data, variables[slot].data.begin());
      }
    }
    return {.program = program,
            .global = std::move(global),
            .parameters = parameter_bytes(launch_, pass, program),
            .constants = std::move(constants),
            .grid = pass.grid,
            .block = pass.block.value_or(Dim3{1, 1, 1}),
            .dynamic_shared = pass.shared_memory,
            .step_limit = launch_.step_limit.value_or(kDefaultStepLimit),
            .checks_faults = checks_faults_,
            .captures_mma = launch_.captures_mma};
  }

  // Runs the passes again to find who writes a byte.
  std::string writer_of(size_t buffer, uint64_t byte) {
    const size_t passes = passes_run_;
    restart();
    buffers_[buffer].watched_byte = byte;
    for (size_t index = 0; index < passes; ++index) {
      KernelOutput ignored;
      run_grid(kernel_launch(index), ignored);
      const Allocation& allocation = buffers_[buffer];
      const auto writer = std::ranges::find(allocation.sightings, true, &Sighting::writes);
      if (writer == allocation.sightings.end()) continue;
      return fmt::format(" Its neighbour {} is written in {} by {}, at {}.",
                         element_text(byte / allocation.element_bytes, allocation.shape),
                         quote(launch_.passes[index].name), writer->thread, writer->place);
    }
    return "";
  }

  [[noreturn]] void report_unwritten(size_t buffer) {
    const Allocation& allocation = buffers_[buffer];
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
  bool checks_faults_;
  // One for each pass.
  std::vector<std::shared_ptr<const Program>> programs_;
  std::vector<std::vector<SymbolCopy>> symbol_copies_;
  std::vector<std::optional<Bytes>> contents_;
  std::vector<Allocation> buffers_;
  std::map<const Module*, std::map<size_t, Allocation>> variables_;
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
