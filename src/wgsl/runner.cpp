#include "wgsl/runner.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <utility>

#include "base/containers.h"
#include "base/error.h"
#include "base/text.h"
#include "numeric/rounding.h"
#include "wgsl/kernel.h"
#include "wgsl/memory.h"
#include "wgsl/portability.h"
#include "wgsl/worker.h"

namespace ulpscope::wgsl {
namespace {

// Returns the code that marks an element as unwritten. Where the format has one it is a signalling NaN, which any
// arithmetic changes, so that adding 0 to it counts as a write.
uint64_t marker_of(Format format) {
  switch (format) {
    case Format::f64: return 0x7FF5'A5A5'A5A5'A5A5;
    case Format::f32:
    case Format::tf32: return 0x7FA5'A5A5;
    case Format::bf16: return 0x7FA5;
    case Format::f16: return 0x7DA5;
    default: return 0xA5A5'A5A5'A5A5'A5A5 >> (64 - 8 * bytes_of(format));
  }
}

uint64_t code_at(std::span<const std::byte> codes, int64_t index, Format format) {
  uint64_t code = 0;
  std::memcpy(&code, &codes[index * bytes_of(format)], bytes_of(format));
  return code;
}

std::vector<std::byte> markers_for(const LaunchBuffer& buffer) {
  const uint64_t marker = marker_of(buffer.format);
  const size_t width = bytes_of(buffer.format);
  std::vector<std::byte> codes(buffer.size_in_bytes());
  for (size_t at = 0; at < codes.size(); at += width) std::memcpy(&codes[at], &marker, width);
  return codes;
}

std::deque<Kernel> compile_kernels(Device& device, const Launch& launch) {
  std::deque<Kernel> kernels;
  for (const Pass& pass : launch.passes) {
    with_context(fmt::format("line {}", pass.line), [&] { kernels.emplace_back(device, launch, pass); });
  }
  return kernels;
}

// Each pass runs twice. The results are those of the shaders as they are, on memory that starts as zeros, as WebGPU
// promises. Their audited copies run on memory of their own, where results start as markers.
class WebGpuRunner : public Runner {
 public:
  explicit WebGpuRunner(const Launch& launch)
      : launch_(launch),
        device_(launch.device),
        kernels_(compile_kernels(device_, launch)),
        memory_(device_, launch, buffers_bound_as(&Binding::is_storage_texture)),
        audit_memory_(device_, launch, buffers_bound_as(&Binding::is_storage_texture)) {
    for (size_t pass = 0; pass < kernels_.size(); ++pass) {
      in_pass(pass, [&] {
        append(standing_doubts_, portability_doubts(kernels_[pass], launch, launch.passes[pass]));
        programs_.push_back(link(kernels_[pass]));
      });
    }
  }

  std::string description() const override { return device_.name(); }

  void start(std::span<const std::optional<Bytes>> contents) override {
    stray_reads_.clear();
    stray_writes_.clear();
    changed_by_audit_.clear();
    is_marked_ = shown_buffers();
    // Buffers with atomics get no markers, since a counter that nothing adds to is rightly 0.
    const std::vector<bool> has_atomics = buffers_bound_as(&Binding::has_atomics);
    for (size_t i = 0; i < contents.size(); ++i) {
      is_marked_[i] = is_marked_[i] && !contents[i] && !has_atomics[i];
      const Bytes given = contents[i].value_or(Bytes());
      memory_.write(i, given.span());
      audit_memory_.write(i, is_marked_[i] ? markers_for(launch_.buffers[i]) : given.span());
    }
  }

  void run_pass(size_t pass) override {
    in_pass(pass, [&] {
      const Programs& programs = programs_[pass];
      std::vector<uint32_t> log(programs.log.size / sizeof(uint32_t));
      log[kTrialRoundsAt] = kTrialRounds;
      device_.write(programs.log, std::as_bytes(std::span(log)));
      device_.dispatch(programs.plain, launch_.passes[pass].grid);
      device_.dispatch(programs.audited, launch_.passes[pass].grid);
      std::memcpy(log.data(), device_.read(programs.log).data(), programs.log.size);
      read_log(log, pass);
    });
  }

  Bytes read(size_t buffer) override {
    std::vector<std::byte> codes = memory_.read(buffer);
    compare_with_audit(buffer, codes);
    return Bytes::adopt(std::move(codes));
  }

  // A stray read whose value is thrown away, as by select(), harms nobody.
  std::vector<std::string> doubts() override {
    std::vector<std::string> doubts = standing_doubts_;
    if (!stray_writes_.empty()) {
      doubts.push_back("a write out of bounds, which other drivers turn into a write inside: " +
                       some_of(stray_writes_) + ". Keep it inside, with a guard");
    }
    if (changed_by_audit_.empty()) return doubts;
    if (!stray_reads_.empty()) {
      doubts.push_back("the results depend on a read out of bounds, whose value is up to the driver: " +
                       some_of(stray_reads_) + ". Keep it inside, with a guard or a clamp");
    } else if (stray_writes_.empty() && std::ranges::count(buffers_bound_as(&Binding::has_atomics), true) == 0) {
      doubts.push_back(
          fmt::format("a race: {} changes when the invocations of each workgroup run in the opposite "
                      "order. Look for a missing barrier, or for a buffer that a pass both reads and writes",
                      changed_by_audit_));
    }
    return doubts;
  }

  std::vector<std::string> inexact_operators() override {
    std::vector<std::string> operators;
    for (const Kernel& kernel : kernels_) append(operators, operators_of_builtins(kernel.shader()));
    return operators;
  }

 private:
  struct Programs {
    Program plain;
    Program audited;
    Resource log;
  };

  static std::string some_of(std::span<const std::string> places) {
    constexpr size_t kMostShown = 3;
    return join(places.first(std::min(places.size(), kMostShown)), "; ") +
           (places.size() > kMostShown ? "; and more" : "");
  }

  template <typename Body>
  void in_pass(size_t pass, Body body) const {
    with_context(fmt::format("line {}", launch_.passes[pass].line), body);
  }

  std::vector<bool> buffers_bound_as(bool (Binding::*is_so)() const) const {
    std::vector<bool> found(launch_.buffers.size());
    for (const Kernel& kernel : kernels_) {
      for (const Binding& binding : kernel.bindings()) {
        if (binding.buffer && (binding.*is_so)()) found[*binding.buffer] = true;
      }
    }
    return found;
  }

  std::vector<bool> shown_buffers() const {
    std::vector<bool> shown(launch_.buffers.size());
    for (size_t i = 0; i < shown.size(); ++i) shown[i] = launch_.buffers[i].role != BufferRole::scratch;
    for (const Pass& pass : launch_.passes) {
      for (const NamedBuffer& snapshot : pass.snapshots) shown[snapshot.buffer] = true;
    }
    return shown;
  }

  Programs link(const Kernel& kernel) {
    const size_t log_size = (kFirstAccess + kernel.audit().accesses.size()) * sizeof(uint32_t);
    Programs programs{.plain = kernel.program(memory_.resources()), .log = device_.create_buffer("log", log_size)};
    try {
      programs.audited = kernel.audited_program(audit_memory_.resources(), programs.log);
    } catch (const Error& error) {
      // This happens, for example, if the shader uses every binding that the device has, and leaves none for the log.
      programs.audited = kernel.program(audit_memory_.resources());
      standing_doubts_.push_back(
          fmt::format("ulpscope could not check the bounds, the loops and the races of every pass ({})", error.what()));
    }
    return programs;
  }

  void read_log(std::span<const uint32_t> log, size_t index) {
    const Pass& pass = launch_.passes[index];
    require(log[kLoopsWereCut] == 0,
            "the loops of {} take more than the 65,535 iterations after which {} cuts them short, so its results are "
            "void. If they do end, use a smaller input or a GPU.",
            quote(pass.name), device_.name());
    const std::vector<AuditedAccess>& accesses = kernels_[index].audit().accesses;
    for (size_t i = 0; i < accesses.size(); ++i) {
      const auto outside = static_cast<int32_t>(log[kFirstAccess + i]);
      if (outside == 0) continue;
      const AuditedAccess& access = accesses[i];
      (access.writes ? stray_writes_ : stray_reads_)
          .push_back(fmt::format("index {} of {} at {}:{}", outside, quote(access.variable), pass.source, access.line));
    }
  }

  // A marker that is added to stays a NaN with a payload, which a NaN from 0 / 0 lacks. An integer may become anything.
  bool may_come_from_marker(uint64_t code, size_t index) const {
    const Format format = launch_.buffers[index].format;
    if (!is_float(format)) return is_marked_[index] && stray_reads_.empty();
    return std::isnan(decode(code, format)) && (code & 0xF) != 0;
  }

  void compare_with_audit(size_t index, std::span<const std::byte> codes) {
    const LaunchBuffer& buffer = launch_.buffers[index];
    const std::vector<std::byte> audited = audit_memory_.read(index);
    const int64_t count = element_count(buffer.shape);
    int64_t unwritten = 0;
    int64_t first = 0;
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t code = code_at(codes, i, buffer.format);
      const uint64_t other = code_at(audited, i, buffer.format);
      if (code == other) continue;
      if (is_marked_[index] && code == 0 && other == marker_of(buffer.format) && unwritten++ == 0) first = i;
      if (changed_by_audit_.empty() && !may_come_from_marker(other, index)) {
        changed_by_audit_ = fmt::format("element {} of {}", shape_text(unravel(i, buffer.shape)), quote(buffer.name));
      }
    }
    if (unwritten == 0) return;
    throw KernelFault(
        "unwritten_output",
        fmt::format("{}: no pass writes {} of the {} elements of {}, first {}. Does the grid cover it? "
                    "If they are meant to stay 0, give it fill = 0.",
                    launch_.path, unwritten, count, quote(buffer.name), shape_text(unravel(first, buffer.shape))));
  }

  const Launch& launch_;
  Device device_;
  std::deque<Kernel> kernels_;
  Memory memory_;
  Memory audit_memory_;
  std::vector<Programs> programs_;
  // These doubts hold whatever the inputs are.
  std::vector<std::string> standing_doubts_;

  std::vector<bool> is_marked_;
  std::vector<std::string> stray_reads_;
  std::vector<std::string> stray_writes_;
  // Names the first element whose value differs between the shaders and their audited copies.
  std::string changed_by_audit_;
};

}  // namespace

std::unique_ptr<Runner> make_webgpu_runner(const Launch& launch) {
  require(launch.unit == nullptr && !launch.step_limit, "unit and step_limit are for CUDA kernels.");
  return run_in_worker(
      launch, [](const Launch& own) -> std::unique_ptr<Runner> { return std::make_unique<WebGpuRunner>(own); });
}

}  // namespace ulpscope::wgsl
