#include "measure/sketch_index.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "measure/sampling.h"
#include "numeric/special_values.h"

namespace ulpscope {
namespace {

// One distance costs as much as ten or twenty comparisons of short sketches. With leaves this large, a search that can
// skip nothing is little slower than a linear scan.
constexpr size_t kLargestLeaf = 256;
// This is far more than the relative error of a sum of 256 squares.
constexpr double kDistanceSlack = 1e-12;

}  // namespace

class SketchIndex::Search {
 public:
  Search(const Sketch& query, FunctionRef<double(size_t)> visit)
      : query_(query), short_sketch_(query.shortened()), visit_(visit), radius_(query.euclidean_radius(limit_)) {}

  void enter(std::span<const IndexedSketch> node) {
    if (node.empty()) return;
    const double distance = query_.euclidean_distance(*node[0].sketch);
    const auto is_in_reach = [&](double other) {
      return !(std::abs(distance - other) > radius_ + kDistanceSlack * (distance + other));
    };
    if (is_in_reach(0)) consider(node[0]);
    const std::span<const IndexedSketch> rest = node.subspan(1);
    if (node.size() <= kLargestLeaf) {
      // The likeliest members come first, since a near one puts most others out of reach.
      auto above = std::ranges::lower_bound(rest, distance, {}, &IndexedSketch::distance);
      auto below = std::make_reverse_iterator(above);
      while (true) {
        const bool goes_up = above != rest.end() && is_in_reach(above->distance);
        const bool goes_down = below != rest.rend() && is_in_reach(below->distance);
        if (!goes_up && !goes_down) return;
        if (goes_up) consider(*above++);
        if (goes_down) consider(*below++);
      }
    }
    std::span<const IndexedSketch> own_half = rest.first(rest.size() / 2);
    std::span<const IndexedSketch> other_half = rest.subspan(rest.size() / 2);
    if (distance > node[0].median) std::swap(own_half, other_half);
    enter(own_half);
    if (is_in_reach(node[0].median)) enter(other_half);
  }

 private:
  void consider(const IndexedSketch& member) {
    if (short_sketch_.rules_out(member.short_sketch)) return;
    const double limit = visit_(member.position);
    if (limit < limit_) radius_ = query_.euclidean_radius(limit_ = limit);
  }

  const Sketch& query_;
  ShortSketch short_sketch_;
  FunctionRef<double(size_t)> visit_;
  double limit_ = kInfinity;
  double radius_;
};

SketchIndex::SketchIndex(std::span<const Sketch* const> sketches) {
  members_.reserve(sketches.size());
  for (const Sketch* sketch : sketches) members_.push_back({.sketch = sketch, .position = members_.size()});
  const auto size_of = [](const IndexedSketch& member) { return member.sketch->size(); };
  std::ranges::stable_sort(members_, {}, size_of);
  for (auto first = members_.begin(); first != members_.end();) {
    const auto end = std::ranges::upper_bound(first, members_.end(), size_of(*first), {}, size_of);
    arrange({std::exchange(first, end), end});
  }
  for (IndexedSketch& member : members_) member.short_sketch = member.sketch->shortened();
}

void SketchIndex::arrange(std::span<IndexedSketch> node) {
  if (node.empty()) return;
  std::swap(node[0], node[scramble(node.size()) % node.size()]);
  const std::span<IndexedSketch> rest = node.subspan(1);
  for (IndexedSketch& member : rest) member.distance = node[0].sketch->euclidean_distance(*member.sketch);
  std::ranges::sort(rest, {}, &IndexedSketch::distance);
  if (node.size() <= kLargestLeaf) return;
  const size_t half = rest.size() / 2;
  node[0].median = rest[half].distance;
  arrange(rest.first(half));
  arrange(rest.subspan(half));
}

void SketchIndex::search(const Sketch& query, FunctionRef<double(size_t)> visit) const {
  const auto size_of = [](const IndexedSketch& member) { return member.sketch->size(); };
  Search(query, visit).enter(std::ranges::equal_range(members_, query.size(), {}, size_of));
}

}  // namespace ulpscope
