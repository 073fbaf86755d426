#include "layout/packing.h"

#include "base/buffer.h"
#include "base/error.h"
#include "layout/bijection.h"
#include "layout/builtin.h"
#include "layout/codes.h"
#include "layout/moves.h"
#include "layout/packed_shape.h"
#include "layout/scales.h"
#include "layout/w2a8_kernels.h"

namespace ulpscope {
namespace {

bool has_w2a8_codes(const Layout& layout) {
  const Layout& w2a8 = builtin_layout("bitnet-w2a8");
  return layout.axes == w2a8.axes && layout.order == w2a8.order && layout.swizzles.empty() &&
         layout.bits == w2a8.bits && layout.offset == w2a8.offset && layout.levels == 0 && !layout.is_signed;
}

// Returns nothing if a value has no code. The general path then counts such values.
std::optional<Bytes> pack_w2a8_quickly(const Tensor& values) {
  const int64_t columns = values.shape().back();
  const size_t size = values.size() / 4;
  const std::shared_ptr<std::byte> packed = allocate_buffer(size);
  if (!w2a8::pack(values.codes().data(), values.size() / columns, columns, packed.get())) return std::nullopt;
  return Bytes(packed, {packed.get(), size});
}

Tensor unpack_w2a8_quickly(const Bytes& packed, const Shape& shape) {
  const int64_t size = element_count(shape);
  const std::shared_ptr<std::byte> values = allocate_buffer(size);
  w2a8::unpack(packed.data(), size / shape.back(), shape.back(), values.get());
  return {Format::i8, shape, Bytes(values, {values.get(), static_cast<size_t>(size)})};
}

Bytes pack_codes(const Layout& layout, const IndexMap& map, const Tensor& values) {
  if (has_w2a8_codes(layout) && values.format() == Format::i8 && values.shape() == map.shape()) {
    if (std::optional<Bytes> packed = pack_w2a8_quickly(values)) return *std::move(packed);
  }
  const uint8_t filler = filler_code(layout);
  const Tensor slots = scatter(map, resized(values_to_codes(layout, values), map.shape(), filler), filler);
  const int word_bits = info(layout.word).bits;
  const int64_t words = (slots.size() * layout.bits + word_bits - 1) / word_bits;
  return join_codes(slots.codes(), layout.bits, words * bytes_of(layout.word));
}

Tensor unpack_codes(const Layout& layout, const IndexMap& map, const Bytes& packed) {
  if (has_w2a8_codes(layout)) return unpack_w2a8_quickly(packed, map.shape());
  const Bytes slots = split_codes(packed, layout.bits);
  return codes_to_values(layout, gather(map, Tensor(Format::u8, {std::ssize(slots)}, slots)));
}

void require_no_collision(const Layout& layout, const IndexMap& map) {
  if (layout.strides.empty()) return;  // An order of digits is a bijection, and so is each swizzle.
  const int64_t lost = count_slots(map).collisions;
  require(lost == 0,
          "{} value{} would be lost: the strides of {} put them in slots that are taken. Try `layout verify`.", lost,
          lost == 1 ? "" : "s", layout.name);
}

}  // namespace

Packed pack(const Layout& layout, const Tensor& plain, PackOptions options) {
  if (!options.pad) require_whole_tiles(layout, plain.shape());
  const IndexMap map(layout, padded_shape(layout, plain.shape()));
  require_no_collision(layout, map);
  if (layout.bits == 0) return {scatter(map, resized(plain, map.shape()))};

  ScaledValues scaled = {plain};
  if (layout.scale != LayoutScale::none) {
    scaled = extract_scales(layout.scale, resized(plain, map.shape()), options.scale);
  }
  const Bytes bytes = attach_scales(layout.scale, {pack_codes(layout, map, scaled.values), scaled.scales});
  return {{layout.word, packed_shape(layout, map.shape()), bytes}, scaled.rounded};
}

Tensor unpack(const Layout& layout, const Tensor& packed, const Shape& shape) {
  const IndexMap map(layout, padded_shape(layout, shape));
  const int64_t expected = stored_size(layout, map.shape());
  const int64_t found = stored_size(layout, packed);
  require(found == expected, "{} stores the shape {} in {} {}, but {} {} has {}. Are the shape and the layout right?",
          layout.name, shape_text(shape), expected, layout.bits > 0 ? "bytes" : "elements", name_of(packed.format()),
          shape_text(packed.shape()), found);
  if (layout.bits == 0) return resized(gather(map, packed), shape);

  const ScaledCodes parts = detach_scales(layout.scale, packed.codes());
  const Tensor values = unpack_codes(layout, map, parts.codes);
  return resized(parts.scales.empty() ? values : apply_scales(values, parts.scales), shape);
}

int64_t stored_size(const Layout& layout, const Tensor& packed) {
  if (layout.bits == 0) return packed.size();
  require(!is_float(packed.format()), "packed codes are integers or raw bytes, not {}.", name_of(packed.format()));
  return packed.size() * bytes_of(packed.format());
}

int64_t stored_size(const Layout& layout, const Shape& whole_tiles) {
  return element_count(packed_shape(layout, whole_tiles)) * (layout.bits > 0 ? bytes_of(layout.word) : 1);
}

}  // namespace ulpscope
