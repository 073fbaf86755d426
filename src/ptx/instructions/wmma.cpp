// wmma. PTX leaves the layout of its fragments open; here they have that of mma. A load or a store becomes ordinary
// instructions, which brings all their checks with it.

#include <fmt/core.h>

#include <algorithm>

#include "ptx/instructions/matrix.h"
#include "ptx/machine/block.h"

namespace ulpscope::ptx {
namespace {

// The sources are the address and the stride in bytes, and `target` is the alignment that both need.
void check_tile_alignment(Warp& warp, const Instruction& in, LaneMask lanes) {
  for (const int lane : EachLane{lanes}) {
    const uint64_t address = warp.get(in.sources[0], lane);
    const uint64_t stride = warp.get(in.sources[1], lane);
    if ((address | stride) % in.target == 0) continue;
    warp.fault(
        FaultKind::misaligned, in, lane,
        fmt::format(
            "gives wmma a misaligned matrix: it starts {} bytes past a multiple of {}, and has a stride of {} bytes. "
            "Both must be such multiples.",
            address % in.target, in.target, stride));
  }
}

// Emits the instructions that move one fragment.
class TileMover {
 public:
  TileMover(FunctionDecoder& decoder, const Instruction& in, MatrixRole role, const SyntaxTerm& address)
      : decoder_(decoder),
        fragment_(fragment_of(role, in.type().format, matrix_shape(decoder.opcode()))),
        // Memory runs along the fragment's rows unless it is column-major, and B is seen transposed.
        is_along_rows_((in.choices[0] == 0) != (role == MatrixRole::b)),
        space_(in.space == Space::generic ? "" : fmt::format(".{}", space_name(in.space))) {
    const int bits = fragment_.element_bits();
    require(is_along_rows_ || bits >= 8, "elements of 4 bits need a row-major A and a column-major B.");
    Instruction pointer;
    decoder.add_address(address, in.space, pointer);
    const Operand base =
        pointer.sources[0].is_wide() ? pointer.sources[0] : value("cvt.u64.u32", 64, {pointer.sources[0]});
    const Operand corner = value("add.s64", 64, {base, number(pointer.displacements[0], 64)});
    const int line = is_along_rows_ ? fragment_.columns : fragment_.rows;
    const Operand elements =
        decoder.terms().size() > 2 ? decoder.source(decoder.terms()[2], bits_type(32)) : number(line);
    stride_ = value("shr.s32", 32, {value("mul.lo.s32", 32, {elements, number(bits)}), number(3)});
    decoder.emit("#tile", {}, {corner, stride_}, std::min(16, line * bits / 8));

    const Operand lane = *decoder.linker().special_register("%laneid");
    const Operand row = value("shr.u32", 32, {lane, number(2)});
    const Operand column = value("mul.lo.s32", 32, {value("and.b32", 32, {lane, number(3)}), number(fragment_.run())});
    const Operand within =
        value("shr.u32", 32, {value("mul.lo.s32", 32, {is_along_rows_ ? column : row, number(bits)}), number(3)});
    first_ = value("mad.wide.s32", 64,
                   {is_along_rows_ ? row : column, stride_, value("mad.wide.s32", 64, {within, number(1), corner})});
  }

  const Fragment& fragment() const { return fragment_; }

  void load(Operand result, int index) {
    const int per = fragment_.per_register();
    if (is_whole()) return decoder_.emit(opcode("ld", fragment_.register_bits()), {result}, {address_of(index * per)});
    const int bits = fragment_.element_bits();
    std::vector<Operand> parts(per);
    for (int i = 0; i < per; ++i) parts[i] = value(opcode("ld", bits), bits, {address_of(index * per + i)});
    decoder_.emit(fmt::format("#pack{}.b32.b{}", per, bits), {result}, parts);
  }

  void store(Operand source, int index) {
    const int per = fragment_.per_register();
    if (is_whole())
      return decoder_.emit(opcode("st", fragment_.register_bits()), {}, {address_of(index * per), source});
    for (int i = 0; i < per; ++i) {
      decoder_.emit(opcode("st", 16), {},
                    {address_of(index * per + i), value("#part.b16.b32", 16, {source, number(16 * i)})});
    }
  }

 private:
  // Whether the elements of a register lie side by side in memory.
  bool is_whole() const { return is_along_rows_ || fragment_.per_register() == 1; }
  std::string opcode(std::string_view name, int bits) const { return fmt::format("{}{}.b{}", name, space_, bits); }
  Operand number(int64_t constant, int bits = 32) { return decoder_.linker().constant(constant, bits); }

  Operand value(const std::string& opcode, int bits, std::vector<Operand> sources) {
    const Operand result = decoder_.linker().new_register(bits);
    decoder_.emit(opcode, {result}, std::move(sources));
    return result;
  }

  // Returns each lane's address of an element, which lies equally far from the first element in every lane.
  Operand address_of(int element) {
    const auto [row, column] = fragment_.place(0, element);
    const Operand line = value("mad.wide.s32", 64, {number(is_along_rows_ ? row : column), stride_, first_});
    return value("add.s64", 64, {line, number((is_along_rows_ ? column : row) * fragment_.element_bits() / 8, 64)});
  }

  FunctionDecoder& decoder_;
  Fragment fragment_;
  bool is_along_rows_;
  std::string space_;
  Operand stride_;
  // The address of each lane's first element.
  Operand first_;
};

void decode_tile_load(FunctionDecoder& decoder, Instruction& in) {
  const MatrixRole role = std::array{MatrixRole::a, MatrixRole::b, MatrixRole::accumulator}[in.choices[1]];
  TileMover mover(decoder, in, role, decoder.terms(2, 3)[1]);
  const std::vector<Operand> results = fragment_operands(decoder, decoder.terms()[0], mover.fragment(), true);
  const int count = mover.fragment().registers();
  for (int i = 0; i < std::ssize(results); ++i) {
    i < count ? mover.load(results[i], i) : decoder.emit("mov.b32", {results[i]}, {results[i % count]});
  }
  decoder.emit("#tile", {}, {});
}

void decode_tile_store(FunctionDecoder& decoder, Instruction& in) {
  TileMover mover(decoder, in, MatrixRole::accumulator, decoder.terms(2, 3)[0]);
  const std::vector<Operand> sources = fragment_operands(decoder, decoder.terms()[1], mover.fragment(), false);
  for (int i = 0; i < std::ssize(sources); ++i) mover.store(sources[i], i);
  decoder.emit("#tile", {}, {});
}

// The opcode names only the types of D and C.
void decode_half_product(FunctionDecoder& decoder, Instruction& in) {
  in.types = {in.types[0], find_type("f16"), find_type("f16"), in.types[1]};
  decode_matrix_product(decoder, in);
}

constexpr Row tile_load_row(std::string_view pattern) { return {.pattern = pattern, .decode = decode_tile_load}; }
constexpr Row tile_store_row(std::string_view pattern) { return {.pattern = pattern, .decode = decode_tile_store}; }

// A row leaves empty those of the alternatives a, b and c that it does not take, so that each keeps its index.
constexpr auto kWmmaRows = std::to_array<Row>({
    tile_load_row("wmma load sync aligned? <row|col> <a|b> TILE SPACE? f16|bf16|s8|u8"),
    tile_load_row("wmma load sync aligned? <row|col> <a|b> m16n16k8 SPACE? tf32"),
    tile_load_row("wmma load sync aligned? <row|col> <a|b> m8n8k32 SPACE? s4|u4"),
    tile_load_row("wmma load sync aligned? <row|col> <a|b|c> m8n8k4 SPACE? f64"),
    tile_load_row("wmma load sync aligned? <row|col> <||c> TILE|m16n16k8|m8n8k32 SPACE? f16|f32|s32"),
    tile_store_row("wmma store d sync aligned? <row|col> TILE|m16n16k8|m8n8k32 SPACE? f16|f32|s32"),
    tile_store_row("wmma store d sync aligned? <row|col> m8n8k4 SPACE? f64"),
    product_row("wmma mma sync aligned? row|col row|col TILE f16|f32 f16|f32", decode_half_product),
    product_row("wmma mma sync aligned? row|col row|col TILE f32 bf16 bf16 f32"),
    product_row("wmma mma sync aligned? row|col row|col m16n16k8 f32 tf32 tf32 f32"),
    product_row("wmma mma sync aligned? row|col row|col m8n8k4 rn? f64 f64 f64 f64"),
    product_row("wmma mma sync aligned? row|col row|col TILE s32 s8|u8 s8|u8 s32 satfinite?"),
    product_row("wmma mma sync aligned? row col m8n8k32 s32 s4|u4 s4|u4 s32 satfinite?"),
    // All lanes meet before and after a load or a store.
    {.pattern = "#tile",
     .execute =
         [](Warp& warp, const Instruction& in, LaneMask lanes) {
           if (!in.sources.empty()) check_tile_alignment(warp, in, lanes);
         },
     .flow = Flow::joins_warp},
});

}  // namespace

std::span<const Row> wmma_rows() { return kWmmaRows; }

}  // namespace ulpscope::ptx
