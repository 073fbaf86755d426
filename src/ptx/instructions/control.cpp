// Branches, exits and the barriers of a block.

#include <array>

#include "ptx/link/decoder.h"
#include "ptx/machine/block.h"

namespace ulpscope::ptx {
namespace {

void decode_branch(FunctionDecoder& decoder, Instruction& in) {
  in.target = decoder.label(decoder.terms(1, 1)[0]);
  decoder.emit(std::move(in));
}

void decode_indexed_branch(FunctionDecoder& decoder, Instruction& /*in*/) {
  const Operand index = decoder.source(decoder.terms(2, 2)[0], bits_type(32));
  const std::vector<uint32_t> labels = decoder.labels_of_table(decoder.terms()[1]);
  const uint32_t after = decoder.branch_on_guard();
  for (size_t i = 0; i < labels.size(); ++i) {
    const Operand is_chosen = decoder.linker().new_register(1);
    decoder.emit("setp.eq.b32", {is_chosen}, {index, decoder.linker().constant(i, 32)});
    decoder.branch(labels[i], is_chosen);
  }
  decoder.trap("branches by an index that is beyond its table.");
  decoder.place(after);
}

void decode_return(FunctionDecoder& decoder, Instruction& /*in*/) {
  const Operand address = decoder.routine().return_address;
  address.bits == 0 ? decoder.emit("exit", {}, {}) : decoder.emit("#return", {}, {address});
}

void return_to_caller(Warp& warp, const Instruction& in, LaneMask lanes) {
  for (LaneMask alike = 0; (lanes &= ~alike) != 0;) {
    alike = warp.like_first(in.sources[0], lanes);
    warp.go(alike, warp.values(in.sources[0])[first_lane(alike)]);
  }
}

void raise_trap(Warp& warp, const Instruction& in, LaneMask lanes) {
  warp.fault(FaultKind::trap, in, first_lane(lanes), warp.block().program().trap_messages[in.target]);
}

void wait_at_barrier(Warp& warp, const Instruction& in, LaneMask lanes) {
  warp.go(lanes, warp.block().program().index_of(in), Path::Wait::barrier);
}

// Puts the sources in the order that machine/barrier.h describes.
void decode_barrier(FunctionDecoder& decoder, Instruction& in) {
  const bool reduces = in.types[0] != nullptr;
  const bool has_count = decoder.terms().size() > (reduces ? 3 : 1) || in.choices[0] == 1;
  decoder.read_operands(reduces ? (has_count ? "t = u u p" : "t = u p") : (has_count ? "= u u" : "= u"), in);
  if (!has_count) in.sources.insert(in.sources.begin() + 1, decoder.linker().constant(0, 32));
  if (decoder.opcode().starts_with("bar.")) in.set(Flag::aligned);
  decoder.emit(std::move(in));
}

constexpr Row barrier_row(std::string_view pattern) {
  return {.pattern = pattern, .execute = wait_at_barrier, .flow = Flow::leaves, .decode = decode_barrier};
}

constexpr auto kControlRows = std::to_array<Row>({
    {.pattern = "bra uni?", .flow = Flow::branch, .decode = decode_branch},
    {.pattern = "brx idx uni?", .decode = decode_indexed_branch},
    {.pattern = "ret uni?", .operands = "=", .decode = decode_return},
    {.pattern = "#return", .execute = return_to_caller, .flow = Flow::ends},
    {"exit", "=", nullptr, [](Warp& warp, const Instruction&, LaneMask lanes) { warp.exit(lanes); }, Flow::ends},
    {.pattern = "trap|brkpt",
     .operands = "=",
     .decode = [](FunctionDecoder& decoder, Instruction&) { decoder.trap("executes a trap."); }},
    {.pattern = "#trap", .execute = raise_trap, .flow = Flow::ends},
    barrier_row("bar|barrier cta? <sync|arrive> aligned?"),
    barrier_row("bar|barrier cta? <red> <popc> aligned? u32"),
    barrier_row("bar|barrier cta? <red> <popc|and|or> aligned? pred"),
    {"nanosleep u32", "= u", nullptr, [](Warp& warp, const Instruction&, LaneMask) { warp.poll(); }},
    // Kernels run one after another in any case.
    hint("griddepcontrol launch_dependents|wait", "="),
});

}  // namespace

std::span<const Row> control_rows() { return kControlRows; }

}  // namespace ulpscope::ptx
