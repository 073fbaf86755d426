// cp.async.bulk.tensor in its tiled mode, and the instructions that edit a tensor map.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "numeric/convert.h"
#include "ptx/instructions/bulk_copy.h"
#include "ptx/program/tensor_map.h"

namespace ulpscope::ptx {
namespace {

constexpr uint32_t kTileAlignment = 128;
constexpr uint32_t kMapAlignment = 64;
// This pattern is a NaN in f16 and bf16, and also in f32 and f64 when it is repeated to fill them.
constexpr uint16_t kFillingNan = 0x7FF7;

TensorMap read_tensor_map(Warp& warp, const Instruction& in, int lane) {
  const uint64_t address = address_source(warp, in, kBulkOther, lane);
  if (address % kMapAlignment != 0)
    warp.fault(FaultKind::misaligned, in, lane, "uses a tensor map whose address is no multiple of 64.");
  std::array<uint64_t, kWarpSize> addresses = {};
  constexpr int kChunks = sizeof(TensorMap) / kChunk;
  for (int i = 0; i < kChunks; ++i) addresses[i] = address + i * kChunk;
  std::array<std::byte, sizeof(TensorMap)> bytes = {};
  const AccessRequest request = {
      .use = Use::reads, .space = Space::generic, .size = kChunk, .addresses = addresses.data(), .issuer = lane};
  for_each_access(warp, in, request, ones(kChunks), [&](const Access& access) {
    if (access.region().space == Space::local || access.region().space == Space::shared) {
      warp.fault(
          FaultKind::out_of_bounds, in, lane,
          fmt::format("uses a tensor map in {} memory. Declare a parameter that is one as const __grid_constant__.",
                      space_name(access.region().space)));
    }
    access.note_read_of_known("is used as a tensor map");
    for (const int i : EachLane{access.lanes()}) std::memcpy(&bytes[i * kChunk], access.data(i), kChunk);
  });
  const auto map = std::bit_cast<TensorMap>(bytes);
  std::string flaw = map.flaw();
  const size_t axes = in.sources.size() - kBulkSize;
  if (flaw.empty() && map.last_axis + 1 != axes)
    flaw = fmt::format("it has {} axes, and the copy {}", map.last_axis + 1, axes);
  if (!flaw.empty())
    warp.fault(FaultKind::trap, in, lane, fmt::format("uses a tensor map that is not valid: {}.", flaw));
  require(map.interleave == 0, "{}: interleaved tensor maps are not supported.", warp.block().program().place_of(in));
  require(map.swizzle == 0 || map.row_bytes() == 16U << map.swizzle,
          "{}: a box whose rows are narrower than its swizzle is not supported.", warp.block().program().place_of(in));
  return map;
}

// Returns the pieces of global memory that the box covers, row by row.
std::vector<GlobalChunk> pieces_of_box(const Warp& warp, const Instruction& in, int lane, const TensorMap& map) {
  const auto corner = [&](size_t axis) { return sign_extended(warp.get(in.sources[kBulkSize + axis], lane), 32); };
  const int64_t width = bytes_of(map.format());
  if (corner(0) * width % kChunk != 0) {
    warp.fault(FaultKind::misaligned, in, lane,
               fmt::format("copies a box that starts at byte {} of the tensor's rows, which is no multiple of 16.",
                           corner(0) * width));
  }
  std::array<int64_t, kMostTensorAxes> counts = {};
  int64_t rows = 1;
  for (size_t axis = 1; axis <= map.last_axis; ++axis)
    rows *= counts[axis] = (map.box[axis] + map.steps[axis] - 1) / map.steps[axis];
  if (rows * map.row_bytes() > kSharedAddressBits)
    warp.fault(FaultKind::out_of_bounds, in, lane, "copies a box that is larger than shared memory.");
  const int64_t first = corner(0) * width;
  const int64_t end = first + map.row_bytes();
  std::vector<GlobalChunk> pieces(rows * map.row_bytes() / kChunk);
  auto piece = pieces.begin();
  for (int64_t row = 0; row < rows; ++row) {
    uint64_t start = map.address;
    int64_t length = map.extents[0] * width;
    for (int64_t axis = 1, rest = row; axis <= map.last_axis; rest /= counts[axis++]) {
      const int64_t index = corner(axis) + rest % counts[axis] * map.steps[axis];
      start += index * map.strides[axis - 1];
      if (index < 0 || index >= map.extents[axis]) length = 0;
    }
    for (int64_t at = first; at < end; at += kChunk, ++piece) {
      piece->address = start + at;
      piece->size = at < 0 ? 0 : std::clamp<int64_t>(length - at, 0, kChunk);
    }
  }
  return pieces;
}

void round_to_tf32(std::span<std::byte> bytes) {
  std::vector<float> values(bytes.size() / sizeof(float));
  decode_array(bytes.data(), Format::f32, values);
  encode_array(values, Format::tf32, bytes.data());
}

void load_tensor(Warp& warp, const Instruction& in, LaneMask lanes) {
  for (const int lane : EachLane{lanes}) {
    const TensorMap map = read_tensor_map(warp, in, lane);
    const std::vector<GlobalChunk> pieces = pieces_of_box(warp, in, lane, map);
    BulkTransfer transfer(warp, in, lane, pieces.size() * kChunk, map.fills_with_nan != 0 ? kFillingNan : 0);
    transfer.read_global(pieces);
    if (map.format() == Format::tf32) round_to_tf32(transfer.bytes());
    deliver(warp, in, lane, transfer, {address_source(warp, in, kBulkShared, lane), kTileAlignment, map.swizzle});
  }
}

BulkReduction tensor_reduction(const Warp& warp, const Instruction& in, int lane, const TensorMap& map) {
  if (!in.has(Flag::relaxed)) return {};
  const Format format = map.format() == Format::tf32 ? Format::f32 : map.format();
  if (is_float(format) && in.choices[1] > 2)
    warp.fault(FaultKind::trap, in, lane, "reduces floating-point numbers with an operation for integers.");
  std::string name(name_of(format));
  if (name[0] == 'i') name[0] = 's';
  return {reduction_function(in.choices[1]), find_type(name), map.flushes()};
}

// CUTLASS has all lanes of a warp store the same box, and once is enough for that.
LaneMask distinct_lanes(const Warp& warp, const Instruction& in, LaneMask lanes) {
  const auto is_uniform = [&](Operand source) {
    LaneMask others = 0;
    for (const int lane : EachLane{lanes})
      others |= warp.get(source, lane) != warp.get(source, first_lane(lanes)) ? 1 : 0;
    return others == 0;
  };
  return !in.has(Flag::relaxed) && std::ranges::all_of(in.sources, is_uniform) ? lane_bit(first_lane(lanes)) : lanes;
}

void store_tensor(Warp& warp, const Instruction& in, LaneMask lanes) {
  for (const int lane : EachLane{distinct_lanes(warp, in, lanes)}) {
    const TensorMap map = read_tensor_map(warp, in, lane);
    const auto is_negative = [&](Operand coordinate) { return sign_extended(warp.get(coordinate, lane), 32) < 0; };
    if (std::ranges::any_of(std::span(in.sources).subspan(kBulkSize), is_negative))
      warp.fault(FaultKind::out_of_bounds, in, lane, "stores a box at a negative coordinate, as only a load may.");
    const std::vector<GlobalChunk> pieces = pieces_of_box(warp, in, lane, map);
    BulkTransfer transfer(warp, in, lane, pieces.size() * kChunk);
    transfer.read_shared({address_source(warp, in, kBulkShared, lane), kTileAlignment, map.swizzle},
                         open_bulk_group(warp, lane));
    transfer.write_global(pieces, tensor_reduction(warp, in, lane, map));
  }
}

void decode_tensor_copy(FunctionDecoder& decoder, Instruction& in) {
  const size_t count = 2 + extra_bulk_operands(decoder);
  const std::span<const SyntaxTerm> terms = decoder.terms(count, count);
  const bool stores = in.execute == store_tensor;
  const SyntaxTerm& tensor = terms[stores ? 0 : 1];
  require(tensor.kind == SyntaxTerm::Kind::address && tensor.items.size() == 2 &&
              tensor.items[0].kind == SyntaxTerm::Kind::name,
          "expected a tensor map with coordinates, such as [%rd1, {{%r1, %r2}}].");
  const SyntaxTerm map = {
      .kind = SyntaxTerm::Kind::address, .name = tensor.items[0].name, .value = tensor.items[0].value};
  add_bulk_sources(decoder, in, terms[stores ? 1 : 0], map, terms.subspan(2));
  for (const SyntaxTerm& coordinate : FunctionDecoder::elements(tensor.items[1], in.choices[0] + 1))
    in.sources.push_back(decoder.source(coordinate, bits_type(32)));
  decoder.emit(std::move(in));
}

struct MapField {
  size_t offset;
  int bytes;
  // The number of axes that each have this field, or 0 if the map has just one.
  int axes = 0;
};

// The fields are in the order of the alternatives in the pattern of tensormap.replace.
constexpr auto kMapFields = std::to_array<MapField>({
    {offsetof(TensorMap, address), 8},
    {offsetof(TensorMap, last_axis), 4},
    {offsetof(TensorMap, box), 4, kMostTensorAxes},
    {offsetof(TensorMap, extents), 4, kMostTensorAxes},
    {offsetof(TensorMap, strides), 8, kMostTensorAxes - 1},
    {offsetof(TensorMap, steps), 4, kMostTensorAxes},
    {offsetof(TensorMap, element_type), 4},
    {offsetof(TensorMap, interleave), 4},
    {offsetof(TensorMap, swizzle), 4},
    {offsetof(TensorMap, fills_with_nan), 4},
});

// tensormap.replace becomes an ordinary store.
void decode_map_edit(FunctionDecoder& decoder, Instruction& in) {
  const MapField& field = kMapFields[in.choices[0]];
  const std::vector<SyntaxTerm>& terms = decoder.terms(field.axes > 0 ? 3 : 2, field.axes > 0 ? 3 : 2);
  const int64_t axis = field.axes > 0 ? terms[1].value : 0;
  require(in.type().bytes() == field.bytes, "this field of a tensor map has {} bits.", 8 * field.bytes);
  require(field.axes == 0 || (terms[1].kind == SyntaxTerm::Kind::integer && axis >= 0 && axis < field.axes),
          "the axis must be a number below {}.", field.axes);
  const std::string space = in.space == Space::generic ? "" : fmt::format(".{}", space_name(in.space));
  Instruction store = decoder.linker().form(fmt::format("st{}.{}", space, in.type().name)).instruction;
  decoder.add_address(terms[0], in.space, store);
  store.displacements[0] += static_cast<int64_t>(field.offset) + axis * field.bytes;
  store.sources.push_back(decoder.source(terms.back(), in.type()));
  decoder.emit(std::move(store));
}

// Each lane moves one word of the map.
void copy_tensor_map(Warp& warp, const Instruction& in, LaneMask /*lanes*/) {
  const auto words_at = [&](int source) {
    std::array<uint64_t, kWarpSize> addresses = {};
    for (int lane = 0; lane < kWarpSize; ++lane) addresses[lane] = address_source(warp, in, source, 0) + 4 * lane;
    return addresses;
  };
  std::array<uint32_t, kWarpSize> words = {};
  const std::array from = words_at(1);
  for_each_access(warp, in, {.use = Use::reads, .space = Space::shared, .size = 4, .addresses = from.data()}, kAllLanes,
                  [&](const Access& access) {
                    access.note_read_of_known("is used as a tensor map");
                    for (const int lane : EachLane{access.lanes()}) std::memcpy(&words[lane], access.data(lane), 4);
                  });
  const std::array to = words_at(0);
  for_each_access(warp, in, {.use = Use::writes, .space = Space::global, .size = 4, .addresses = to.data()}, kAllLanes,
                  [&](const Access& access) {
                    for (const int lane : EachLane{access.lanes()}) std::memcpy(access.data(lane), &words[lane], 4);
                    access.note_write();
                  });
  warp.meet(kAllLanes);
}

void decode_map_copy(FunctionDecoder& decoder, Instruction& in) {
  const std::vector<SyntaxTerm>& terms = decoder.terms(3, 3);
  decoder.add_address(terms[0], Space::global, in);
  decoder.add_address(terms[1], Space::shared, in);
  Instruction plain = {
      .flow = in.flow, .execute = in.execute, .sources = in.sources, .displacements = in.displacements};
  decoder.emit(std::move(plain));
}

constexpr Row tensor_row(std::string_view pattern, Handler execute) {
  return {.pattern = pattern, .execute = execute, .decode = decode_tensor_copy};
}

constexpr auto kTensorCopyRows = std::to_array<Row>({
    tensor_row("cp async bulk tensor <RANK> ANY_SHARED global tile? TRANSACTION multicast::cluster? cta_group::1? "
               "L2::cache_hint?",
               load_tensor),
    tensor_row("cp async bulk tensor <RANK> global SHARED tile? bulk_group L2::cache_hint?", store_tensor),
    tensor_row("cp reduce async bulk tensor <RANK> global SHARED <REDUCTION> tile? bulk_group L2::cache_hint?",
               store_tensor),
    hint("cp async bulk prefetch tensor RANK L2 global tile? L2::cache_hint?", ""),
    hint("prefetch const|param? tensormap", "= @"),
    {.pattern = "tensormap replace tile <global_address|rank|box_dim|global_dim|global_stride|element_stride|elemtype|"
                "interleave_layout|swizzle_mode|fill_mode> global|SHARED? b1024 b32|b64",
     .decode = decode_map_edit},
    {.pattern = "tensormap cp_fenceproxy global SHARED tensormap::generic release SCOPE sync aligned",
     .execute = copy_tensor_map,
     .flow = Flow::joins_warp,
     .decode = decode_map_copy},
    hint("fence proxy tensormap::generic acquire|release SCOPE", ""),
});

}  // namespace

std::span<const Row> tensor_copy_rows() { return kTensorCopyRows; }

}  // namespace ulpscope::ptx
