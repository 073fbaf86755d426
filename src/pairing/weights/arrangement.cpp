#include "pairing/weights/arrangement.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <numeric>
#include <utility>

#include "io/encodings.h"

namespace ulpscope {
namespace {

constexpr size_t kMostPermutedAxes = 5;
constexpr int64_t kWidestHead = 512;

Shape long_extents(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

void add_permutations(const Shape& port, const Shape& model, std::vector<Arrangement>& found) {
  if (port.size() != model.size() || port.size() > kMostPermutedAxes) return;
  const std::vector<int64_t> strides = row_major_strides(port);
  std::vector<int64_t> order(port.size());
  std::iota(order.begin(), order.end(), 0);
  do {
    Arrangement arrangement;
    for (const int64_t axis : order) {
      arrangement.extents.push_back(port[axis]);
      arrangement.strides.push_back(strides[axis]);
    }
    if (arrangement.extents != model) continue;
    if (!std::ranges::is_sorted(order)) {
      arrangement.text = order.size() == 2 ? "transposed" : "with its axes in the order " + shape_text(order);
    }
    found.push_back(std::move(arrangement));
  } while (std::next_permutation(order.begin(), order.end()));
}

// llama.cpp's converter interleaves the two halves of each head of the queries and the keys, so that rotary pairs
// become neighbours.
void add_rotary_orders(const Shape& port, const Shape& model, std::vector<Arrangement>& found) {
  if (port.empty() || port.size() > 2) return;
  const int64_t rows = port[0];
  const int64_t columns = port.size() == 2 ? port[1] : 1;
  for (int64_t width = 4; width <= std::min(rows, kWidestHead); width += 2) {
    if (rows % width != 0) continue;
    Arrangement plain{{rows / width, 2, width / 2, columns},
                      {width * columns, columns, 2 * columns, 1},
                      fmt::format("with the halves of each head of {} rows interleaved", width),
                      width};
    if (model == port) found.push_back(plain);
    if (model != Shape{columns, rows}) continue;
    std::rotate(plain.extents.begin(), plain.extents.end() - 1, plain.extents.end());
    std::rotate(plain.strides.begin(), plain.strides.end() - 1, plain.strides.end());
    plain.text = "transposed, " + plain.text;
    found.push_back(std::move(plain));
  }
}

}  // namespace

int64_t Arrangement::port_index(int64_t model_index) const {
  int64_t index = 0;
  for (size_t axis = extents.size(); axis-- > 0; model_index /= extents[axis]) {
    index += model_index % extents[axis] * strides[axis];
  }
  return index;
}

std::vector<Arrangement> arrangements(const Shape& port, const Shape& model) {
  const Shape own = long_extents(port);
  const Shape wanted = long_extents(model);
  std::vector<Arrangement> found;
  add_permutations(own, wanted, found);
  if (own != wanted || found.empty()) found.push_back({{element_count(port)}, {1}});
  // A file without a header does not say which way round its matrix is.
  if (own.size() == 1 && wanted.size() == 2) found.push_back({wanted, {1, wanted[0]}, "transposed"});
  add_rotary_orders(own, wanted, found);
  return found;
}

struct Arranger::Slot {
  std::mutex mutex;
  std::weak_ptr<const Arrangement> holder;
  Tensor values;
};

class Arranger::View : public Encoding {
 public:
  View(Tensor port, const Arrangement& arrangement, std::shared_ptr<Slot> slot)
      : port_(std::move(port)), arrangement_(std::make_shared<Arrangement>(arrangement)), slot_(std::move(slot)) {}

  void read(int64_t first, int64_t count, std::byte* codes) const override {
    const Bytes part = held().codes(first, count);
    std::memcpy(codes, part.data(), part.size());
  }

  std::string description() const override { return arrangement_->text; }

 private:
  Tensor held() const {
    const std::scoped_lock lock(slot_->mutex);
    if (slot_->holder.lock() != arrangement_) {
      slot_->values = strided(port_, arrangement_->extents, arrangement_->strides);
      slot_->holder = arrangement_;
    }
    return slot_->values;
  }

  Tensor port_;
  std::shared_ptr<const Arrangement> arrangement_;
  std::shared_ptr<Slot> slot_;
};

Arranger::Arranger() : slot_(std::make_shared<Slot>()) {}

Tensor Arranger::arranged(const Tensor& port, const Arrangement& arrangement, Shape shape) const {
  if (arrangement.text.empty()) return port.reshaped(std::move(shape));
  return {port.format(), std::move(shape), std::make_shared<View>(port, arrangement, slot_)};
}

}  // namespace ulpscope
