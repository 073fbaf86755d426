#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "layout/digits.h"
#include "layout/layout.h"
#include "tensor/shape.h"

namespace ulpscope {

// Whether the shape is made of whole tiles.
bool holds_exactly(const Layout& layout, const Shape& shape);
// Returns the smallest shape that contains `shape` and is made of whole tiles. Throws if there is none.
Shape padded_shape(const Layout& layout, const Shape& shape);

// A Layout for one shape: the slot in storage of each element. Slots are counted in elements, not bytes.
//
//   const IndexMap tiles(builtin_layout("swin-tiles"), {64, 32});
//   weight = buffer[base + tiles.slot({k, n})];
class IndexMap {
 public:
  // Throws unless the shape is made of whole tiles.
  IndexMap(const Layout& layout, const Shape& shape);

  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }
  // One more than the last slot.
  int64_t slot_count() const { return slot_count_; }
  // Returns the shape of the tensor that the slots form.
  const Shape& stored_shape() const { return stored_shape_; }
  // These digits have every size and stride filled in. An extra first digit counts the repeats along the leading axes.
  const std::vector<Digit>& digits() const { return digits_; }
  const std::vector<Swizzle>& swizzles() const { return swizzles_; }

  // Returns the slot of a row-major index.
  int64_t slot_of(int64_t index) const;
  int64_t slot(std::initializer_list<int64_t> coordinates) const;
  // Writes the slots of consecutive indices from `first`, much faster than one at a time.
  void slots(int64_t first, std::span<int64_t> results) const;
  // Returns the slot of every element.
  std::vector<int64_t> slots() const;
  // Calls visit(index, slot) for each element in turn until it returns false. Returns true if every element was
  // accepted.
  template <typename Visit>
  bool for_each_slot(const Visit& visit) const {
    std::array<int64_t, 256> batch;
    for (int64_t first = 0; first < size_; first += std::ssize(batch)) {
      const int64_t count = std::min<int64_t>(std::ssize(batch), size_ - first);
      slots(first, std::span(batch).first(count));
      for (int64_t i = 0; i < count; ++i) {
        if (!visit(first + i, batch[i])) return false;
      }
    }
    return true;
  }
  // Returns the inverse map: the row-major index that each slot holds, or -1 in a gap.
  std::vector<int64_t> sources() const;

 private:
  void set_strides(const std::vector<std::vector<size_t>>& order);
  int64_t slot_from(std::span<const int64_t> values) const;

  Shape shape_;
  Shape stored_shape_;
  int64_t size_;
  int64_t slot_count_ = 1;
  int64_t origin_ = 0;  // The slot of element 0, which digits that count down move away from 0.
  std::vector<Digit> digits_;
  std::vector<Swizzle> swizzles_;
};

}  // namespace ulpscope
