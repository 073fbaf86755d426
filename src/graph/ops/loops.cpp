#include "graph/ops/loops.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/parallel.h"

namespace ulpscope::ops {
namespace {

// This many values are widened at a time. They and their results stay in the first-level cache.
constexpr int64_t kBlock = 1024;

struct LoopAxis {
  int64_t extent = 1;
  std::array<int64_t, 3> strides{};
};

// Returns the axes, innermost first. Axes that every operand walks as one are merged, so that runs are as long as they
// can be.
std::vector<LoopAxis> merged_axes(const Shape& shape, std::span<const Integers> strides) {
  std::vector<LoopAxis> axes;
  for (size_t i = shape.size(); i-- > 0;) {
    if (shape[i] == 1) continue;
    LoopAxis axis{shape[i]};
    bool continues = !axes.empty();
    for (size_t k = 0; k < strides.size(); ++k) {
      axis.strides[k] = strides[k][i];
      continues = continues && axis.strides[k] == axes.back().strides[k] * axes.back().extent;
    }
    if (continues) {
      axes.back().extent *= axis.extent;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.emplace_back();
  return axes;
}

template <size_t kWidth>
void copy_as(const std::byte* from, int64_t step, int64_t count, std::byte* to) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kWidth, from + i * step * int64_t{kWidth}, kWidth);
}

void copy_elements(const Array& source, int64_t offset, int64_t step, int64_t count, Array& result, int64_t first) {
  if (const Tensor* tensor = source.source(); tensor != nullptr && step == 1) {
    if (source.element() == Element::f32) return tensor->read(offset, result.writable<float>().subspan(first, count));
    return tensor->read(offset, result.writable<double>().subspan(first, count));
  }
  const size_t width = bytes_of(source.element());
  const std::byte* from = source.bytes() + offset * width;
  std::byte* to = result.writable_bytes() + first * width;
  if (step == 1 && count > 1) {
    std::memcpy(to, from, count * width);
  } else if (width == 4) {
    copy_as<4>(from, step, count, to);
  } else {
    copy_as<8>(from, step, count, to);
  }
}

template <typename T>
void combine_runs(Binary operation, const Array& a, const Array& b, Array& result) {
  const T* left = a.values<T>().data();
  const T* right = b.values<T>().data();
  const std::span<T> results = result.writable<T>();
  const Shape& shape = result.shape();
  for_each_run(shape, {broadcast_strides(a.shape(), shape), broadcast_strides(b.shape(), shape)},
               [&](const StridedRun& run) {
                 combine(operation, Stream<T>{left + run.offsets[0], run.steps[0] == 0},
                         Stream<T>{right + run.offsets[1], run.steps[1] == 0}, results.subspan(run.first, run.length));
               });
}

// Hands `body` blocks of whole rows, each with the index of its first row.
void map_blocks(const Array& source, int64_t rows, Array& result, RowFunction body) {
  if (result.size() == 0) return;
  const int64_t source_length = source.size() / rows;
  const int64_t result_length = result.size() / rows;
  const int64_t block = std::clamp<int64_t>(kBlock / std::max(source_length, result_length), 1, rows);
  const bool direct = result.element() == Element::f64;
  parallel_for(rows, kGrain / 2 / std::max(source_length, result_length), [&](int64_t begin, int64_t end) {
    Array scratch(Element::f64, Format::f64, {block, source_length + result_length});
    const std::span<double> room = scratch.writable<double>();
    for (int64_t row = begin; row < end; row += block) {
      const int64_t count = std::min(block, end - row);
      const auto results = direct ? result.writable<double>().subspan(row * result_length, count * result_length)
                                  : room.last(count * result_length);
      body(row, source.read(row * source_length, room.first(count * source_length)), results);
      if (result.element() == Element::f32) narrow(results, &result.writable<float>()[row * result_length]);
      if (result.element() == Element::i64) result.write(row * result_length, results);
    }
  });
}

}  // namespace

Shape broadcast_shape(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shape(b, a);
  Shape shape = a;
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& extent = shape[a.size() - b.size() + i];
    if (extent == 1) extent = b[i];
    if (b[i] != 1 && b[i] != extent) fail("shapes {} and {} do not broadcast.", shape_text(a), shape_text(b));
  }
  return shape;
}

Integers broadcast_strides(const Shape& from, const Shape& to) {
  Integers strides(to.size(), 0);
  int64_t stride = 1;
  for (size_t i = 1; i <= from.size(); ++i) {
    const int64_t extent = from[from.size() - i];
    if (i > to.size() || (extent != 1 && extent != to[to.size() - i])) {
      fail("shape {} does not broadcast to {}.", shape_text(from), shape_text(to));
    }
    if (extent != 1) strides[to.size() - i] = stride;
    stride *= extent;
  }
  return strides;
}

void for_each_run(const Shape& shape, std::initializer_list<Integers> strides,
                  FunctionRef<void(const StridedRun&)> body) {
  const std::vector<LoopAxis> axes = merged_axes(shape, strides);
  parallel_for(element_count(shape), kGrain, [&](int64_t begin, int64_t end) {
    std::array<int64_t, kMaxRank> place{};
    StridedRun run{.first = begin, .steps = axes[0].strides};
    const auto advance = [&](size_t axis, int64_t distance) {
      place[axis] += distance;
      for (size_t k = 0; k < run.offsets.size(); ++k) run.offsets[k] += distance * axes[axis].strides[k];
    };
    for (size_t axis = 0; begin > 0; begin /= axes[axis++].extent) advance(axis, begin % axes[axis].extent);
    for (; run.first < end; run.first += run.length) {
      run.length = std::min(axes[0].extent - place[0], end - run.first);
      body(run);
      advance(0, -place[0]);
      for (size_t axis = 1; axis < axes.size(); ++axis) {
        advance(axis, 1);
        if (place[axis] < axes[axis].extent) break;
        advance(axis, -place[axis]);
      }
    }
  });
}

Array filled(Element element, Format declared, Shape shape, double value) {
  Array result(element, declared, std::move(shape));
  with_type(element, [&]<typename T>(T) { std::ranges::fill(result.writable<T>(), static_cast<T>(value)); });
  return result;
}

Array strided_copy(const Array& source, Shape shape, const Integers& strides, int64_t offset) {
  if (offset == 0 && element_count(shape) == source.size()) {
    const std::vector<LoopAxis> axes = merged_axes(shape, {&strides, 1});
    if (axes.size() == 1 && axes[0].strides[0] == 1) return source.reshaped(std::move(shape));
  }
  Array result(source.element(), source.declared(), std::move(shape));
  for_each_run(result.shape(), {strides}, [&](const StridedRun& run) {
    copy_elements(source, offset + run.offsets[0], run.steps[0], run.length, result, run.first);
  });
  return result;
}

Array expanded(const Array& source, const Shape& shape) {
  return strided_copy(source, shape, broadcast_strides(source.shape(), shape));
}

Array transposed(const Array& source, const Integers& permutation) {
  const Integers source_strides = row_major_strides(source.shape());
  Shape shape(permutation.size());
  Integers strides(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) {
    shape[i] = source.shape()[permutation[i]];
    strides[i] = source_strides[permutation[i]];
  }
  return strided_copy(source, std::move(shape), strides);
}

Array sliced(const Array& source, int axis, int64_t first, int64_t count) {
  const Integers strides = row_major_strides(source.shape());
  Shape shape = source.shape();
  shape[axis] = count;
  return strided_copy(source, std::move(shape), strides, first * strides[axis]);
}

Array moved_axis(const Array& source, int from, int to) {
  Integers permutation = first_integers(source.rank());
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return transposed(source, permutation);
}

Array concatenated(std::span<const Array> parts, int axis) {
  const Array& first = parts.front();
  Shape shape = first.shape();
  Element element = first.element();
  int64_t extent = 0;
  for (const Array& part : parts) {
    require_same_kind(first, part);
    if (part.rank() == first.rank()) shape[axis] = part.shape()[axis];
    if (part.shape() != shape) {
      fail("shapes {} and {} cannot be joined along axis {}.", shape_text(first.shape()), shape_text(part.shape()),
           axis);
    }
    extent = checked_sum(extent, shape[axis]);
    if (part.element() == Element::f64) element = Element::f64;
  }
  shape[axis] = extent;
  Array result(element, first.declared(), shape);
  int64_t place = 0;
  for (const Array& part : parts) {
    insert_slice(part, axis, place, result);
    place += part.shape()[axis];
  }
  return result;
}

void insert_slice(const Array& part, int axis, int64_t first, Array& whole) {
  if (part.size() == 0) return;
  const Array source = part.as(whole.element());
  const int64_t rows = extent_of(whole.shape(), 0, axis);
  const int64_t pitch = whole.size() / rows;
  const int64_t length = part.size() / rows;
  const int64_t column = first * (pitch / whole.shape()[axis]);
  parallel_for(rows, kGrain / length, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      copy_elements(source, row * length, 1, length, whole, row * pitch + column);
  });
}

Array taken(const Array& source, int axis, std::span<const int64_t> positions, const Array& fill) {
  Shape shape = source.shape();
  const int64_t count = std::ssize(positions);
  const int64_t extent = std::exchange(shape[axis], count);
  Array result(source.element(), source.declared(), shape);
  if (result.size() == 0) return result;
  const Array filler = fill ? fill.as(source.element()) : fill;
  const int64_t inner = extent_of(shape, axis + 1, source.rank());
  parallel_for(result.size() / inner, kGrain / inner, [&](int64_t begin, int64_t end) {
    int64_t outer = begin / count;
    for (int64_t row = begin, i = begin % count; row < end; ++row) {
      if (positions[i] < 0) {
        copy_elements(filler, 0, 0, inner, result, row * inner);
      } else {
        copy_elements(source, (outer * extent + positions[i]) * inner, 1, inner, result, row * inner);
      }
      if (++i == count) {
        i = 0;
        ++outer;
      }
    }
  });
  return result;
}

Array combined(Binary operation, const Array& a, const Array& b) {
  require_same_kind(a, b);
  Array result(a.element(), a.declared(), broadcast_shape(a.shape(), b.shape()));
  (a.element() == Element::f32 ? combine_runs<float> : combine_runs<double>)(operation, a, b.as(a.element()), result);
  return result;
}

void map_rows(const Array& source, int64_t rows, Array& result, RowFunction body) {
  if (result.size() == 0) return;
  const size_t source_length = source.size() / rows;
  const size_t result_length = result.size() / rows;
  map_blocks(source, rows, result, [&](int64_t first, std::span<const double> values, std::span<double> results) {
    for (size_t i = 0; i * result_length < results.size(); ++i) {
      body(first + static_cast<int64_t>(i), values.subspan(i * source_length, source_length),
           results.subspan(i * result_length, result_length));
    }
  });
}

Array map_values(const Array& source, FunctionRef<void(std::span<const double>, std::span<double>)> body) {
  Array result(source.element(), source.declared(), source.shape());
  map_blocks(source, source.size(), result,
             [&](int64_t, std::span<const double> values, std::span<double> results) { body(values, results); });
  return result;
}

}  // namespace ulpscope::ops
