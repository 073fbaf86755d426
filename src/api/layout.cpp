#include "api/layout.h"

#include <algorithm>
#include <numeric>

#include "api/checkpoint.h"
#include "base/error.h"
#include "base/text.h"
#include "io/file.h"
#include "layout/algebra.h"
#include "layout/builtin.h"
#include "layout/codes.h"
#include "layout/description.h"
#include "layout/index_map.h"
#include "layout/packed_shape.h"
#include "layout/packing.h"

namespace ulpscope {
namespace {

constexpr std::string_view kInversePrefix = "inverse:";

Layout load_layout(const std::string& name) {
  if (const Layout* builtin = find_builtin_layout(name)) return *builtin;
  return extension_of(name) == "toml" || path_exists(name) ? read_layout(name) : builtin_layout(name);
}

void add_note_once(Trace& trace, std::string note) {
  if (std::ranges::find(trace.notes, note) == trace.notes.end()) trace.notes.push_back(std::move(note));
}

Shape shape_to_unpack(const LayoutName& name, const NamedTensor& entry, Trace& result) {
  const Layout* layout = name.single();
  std::optional<Shape> shape;
  if (layout != nullptr && !entry.headerless) {
    // The words may be labelled with another width than the layout's own.
    Layout labelled = *layout;
    if (labelled.bits > 0 && !is_float(entry.tensor.format())) labelled.word = entry.tensor.format();
    shape = unpacked_shape(labelled, entry.tensor.shape());
  }
  require(shape.has_value(), "{} {} does not tell the plain shape. Give it, as in --shape 48x96.",
          name_of(entry.tensor.format()), shape_text(entry.tensor.shape()));
  add_note_once(result, "took the shapes from the packed ones; any padding is kept unless --shape is given");
  return *shape;
}

}  // namespace

LayoutName::LayoutName(const std::string& name) {
  // A file's own name may hold a plus.
  const bool is_file = path_exists(name);
  for (size_t start = 0; start <= name.size();) {
    const size_t end = is_file ? name.size() : std::min(name.find('+', start), name.size());
    const std::string part = name.substr(start, end - start);
    const bool inverted = !is_file && part.starts_with(kInversePrefix);
    steps_.push_back({load_layout(inverted ? part.substr(kInversePrefix.size()) : part), inverted});
    start = end + 1;
  }
}

const Layout* LayoutName::single() const {
  return steps_.size() == 1 && !steps_[0].inverted ? &steps_[0].layout : nullptr;
}

Layout LayoutName::for_shape(const Shape& shape) const {
  const auto resolved = [](const LayoutStep& step, const Shape& input) {
    return step.inverted ? inverse(step.layout, input) : step.layout;
  };
  Layout result = resolved(steps_[0], shape);
  for (const LayoutStep& step : std::span(steps_).subspan(1)) {
    result = compose(result, resolved(step, IndexMap(result, shape).stored_shape()), shape);
  }
  return result;
}

Shape LayoutName::sample_shape() const {
  const Layout& first = steps_[0].layout;
  Shape shape = tile_shape(first);
  if (steps_[0].inverted) shape = IndexMap(first, shape).stored_shape();
  // With strides, a digit that repeats can collide only once it does repeat.
  for (size_t axis = 0; axis < shape.size() && !first.strides.empty() && !steps_[0].inverted; ++axis) {
    if (first.axes[axis].find('*') != std::string::npos) shape[axis] *= 2;
  }
  for (const LayoutStep& step : std::span(steps_).subspan(1)) {
    const Shape tile = tile_shape(step.layout);
    if (tile.size() > shape.size()) shape.insert(shape.begin(), tile.size() - shape.size(), 1);
    std::transform(tile.rbegin(), tile.rend(), shape.rbegin(), shape.rbegin(),
                   [](int64_t a, int64_t b) { return element_count(Shape{a / std::gcd(a, b), b}); });
  }
  return shape;
}

void pack_entry(const LayoutName& name, const NamedTensor& entry, const PackRequest& options, Trace& result) {
  const auto& [pad, scale, word] = options;
  require(!entry.headerless, "nothing says what its bytes are. Add a format and a shape, as in FILE:i8:48x96.");
  const Shape& shape = entry.tensor.shape();
  Layout layout = name.for_shape(shape);
  require(!scale || layout.scale != LayoutScale::none, "{} stores no scale, so --scale has no use.", layout.name);
  require(!word || layout.bits > 0, "{} moves whole elements, so --dtype has no use.", layout.name);
  layout.word = word.value_or(layout.word);
  check_codes(layout);
  const Packed packed = pack(layout, entry.tensor, {.pad = pad, .scale = scale.value_or(1)});
  result.entries.push_back({entry.name, packed.tensor});
  if (!holds_exactly(layout, shape)) {
    result.notes.push_back(fmt::format("padded {} from {} to {}; give the first as --shape to unpack it",
                                       quote(entry.name), shape_text(shape), shape_text(padded_shape(layout, shape))));
  }
  if (packed.rounded > 0) {
    result.notes.push_back(fmt::format("quantised {}: {} of {} values were rounded", quote(entry.name), packed.rounded,
                                       entry.tensor.size()));
  }
}

void unpack_entry(const LayoutName& name, const NamedTensor& entry, const std::optional<Shape>& shape, Trace& result) {
  const Shape plain_shape = shape ? *shape : shape_to_unpack(name, entry, result);
  const Layout layout = name.for_shape(plain_shape);
  require(!entry.headerless || layout.bits > 0, "nothing says what its bytes are. Add a format, as in FILE:f16.");
  result.entries.push_back({entry.name, unpack(layout, entry.tensor, plain_shape)});
  if (layout.scale != LayoutScale::none) add_note_once(result, "the values are multiplied by the stored scales");
}

Trace pack_source(const RepackRequest& request, const PackRequest& options) {
  const LayoutName name(request.layout);
  return rewrite_checkpoint(request.source, request.only, request.output,
                            [&](const NamedTensor& entry, Trace& result) { pack_entry(name, entry, options, result); });
}

Trace unpack_source(const RepackRequest& request, const std::optional<Shape>& shape) {
  const LayoutName name(request.layout);
  return rewrite_checkpoint(request.source, request.only, request.output,
                            [&](const NamedTensor& entry, Trace& result) { unpack_entry(name, entry, shape, result); });
}

}  // namespace ulpscope
