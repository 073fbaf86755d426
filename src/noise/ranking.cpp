#include "noise/ranking.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/context.h"
#include "graph/operator.h"
#include "noise/history.h"

namespace ulpscope {
namespace {

// The values from a stage back to the first that is more than a rearrangement of its writer's first operand. Empty if
// the port's own values lie on the way.
std::vector<ValueId> moves_before(const History& history, ValueId stage) {
  const auto only_moves = [&](const Node* node) {
    return node != nullptr && (node->is("Cast") || node->is(Family::rearrangement)) &&
           std::ranges::none_of(std::span(node->inputs).subspan(1), [&](ValueId id) { return history.is_data(id); });
  };
  std::vector<ValueId> way = {stage};
  while (only_moves(history.writer(way.back()))) {
    way.push_back(history.writer(way.back())->inputs[0]);
    if (history.anchored(way.back())) return {};
  }
  return way;
}

// For each element of the stage, its place in the value where `way` ends.
Array places_of(History& history, std::span<const ValueId> way) {
  Array places(Element::i64, Format::i64, history.shape(way.back()));
  std::iota(places.writable<int64_t>().begin(), places.writable<int64_t>().end(), 0);
  for (const ValueId id : std::views::reverse(way.first(way.size() - 1))) {
    const Node& node = *history.writer(id);
    if (node.is("Cast")) continue;
    std::vector<Array> operands = {places};
    for (const ValueId other : std::span(node.inputs).subspan(1)) {
      operands.push_back(other == kNoValue ? Array() : history.value(other));
    }
    places = Context().evaluate(node, operands)[std::ranges::find(node.outputs, id) - node.outputs.begin()];
  }
  return places;
}

// The rows of scores that a node ranks. A place is a position in its result.
class ScoreRows {
 public:
  ScoreRows(Array scores, int axis, int64_t places) : scores_(std::move(scores)), length_(scores_.shape()[axis]) {
    for (int later = axis + 1; later < scores_.rank(); ++later) stride_ *= scores_.shape()[later];
    places_in_row_ = places / (scores_.size() / length_);
  }

  bool has_index(double index) const {
    return index >= 0 && index < static_cast<double>(length_) && index == std::floor(index);
  }
  // Where the score lies that this index at this place points at.
  int64_t position(int64_t place, double index) const {
    return (place / (places_in_row_ * stride_) * length_ + static_cast<int64_t>(index)) * stride_ + place % stride_;
  }
  double score(int64_t place, double index) const { return scores_.at(position(place, index)); }

  bool is_flat(int64_t place) const {
    int64_t index = 1;
    while (index < length_ && score(place, static_cast<double>(index)) == score(place, 0)) ++index;
    return index == length_;
  }

 private:
  Array scores_;
  int64_t length_;
  int64_t stride_ = 1;
  int64_t places_in_row_ = 1;
};

bool is_exact_as_f64(const Array& values) {
  return values.is_float() || std::ranges::all_of(values.values<int64_t>(), [](int64_t value) {
           return std::abs(static_cast<double>(value)) < 0x1p53;
         });
}

Choices count_choices(const ScoreRows& rows, std::span<const int64_t> places, const Ensemble& value,
                      std::span<const double> port) {
  Choices choices;
  // By the position of a score: the place that the port gave it.
  std::unordered_map<int64_t, int64_t> taken;
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    const int64_t place = places[i];
    const double exact = value.exact.at(i);
    double least = rows.score(place, exact);
    double most = least;
    bool varies = false;
    bool is_right = port[i] == exact;
    for (const Array& copy : value.copies) {
      if (!rows.has_index(copy.at(i))) continue;
      varies |= copy.at(i) != exact;
      is_right |= port[i] == copy.at(i);
      least = std::min(least, rows.score(place, copy.at(i)));
      most = std::max(most, rows.score(place, copy.at(i)));
    }
    if (rows.has_index(port[i])) {
      const double score = rows.score(place, port[i]);
      is_right |= (least <= score && score <= most) || (std::isnan(score) && std::isnan(least));
      is_right &= taken.try_emplace(rows.position(place, port[i]), place).first->second == place;
    }
    const bool is_open = varies || (is_right && port[i] != exact);
    choices.open += is_open ? 1 : 0;
    choices.vague += is_open && (least != most || rows.is_flat(place)) ? 1 : 0;
    if (!is_right) choices.wrong.push_back(i);
  }
  return choices;
}

}  // namespace

bool leaves_ties_open(const Node& node, bool scores_are_float_data) {
  return node.is("TopK") || (node.is_any_of({"ArgMax", "ArgMin"}) && scores_are_float_data &&
                             node.attributes.integer("select_last_index", 0) == 0);
}

int ranked_axis(const Node& node, const Array& scores) {
  const auto axis = static_cast<int>(node.axis());
  return axis < 0 ? axis + scores.rank() : axis;
}

std::optional<Choices> judge_ranking(History& history, ValueId stage, const Ensemble& value,
                                     std::span<const double> port) {
  const std::vector<ValueId> way = moves_before(history, stage);
  const Node* node = way.empty() ? nullptr : history.writer(way.back());
  if (node == nullptr || node->inputs.empty()) return std::nullopt;
  const ValueId scored = node->inputs[0];
  const bool are_values = node->is("TopK") && way.back() == node->outputs[0];
  if (are_values || !leaves_ties_open(*node, history.is_float(scored) && history.is_data(scored))) return std::nullopt;

  const Array scores = history.value(scored);
  const Array indices = history.value(way.back());
  const Array places = places_of(history, way);
  if (!is_exact_as_f64(scores)) return std::nullopt;
  for (int64_t i = 0; i < places.size(); ++i) {
    // A cast on the way may be too narrow for them.
    if (indices.at(places.values<int64_t>()[i]) != value.exact.at(i)) return std::nullopt;
  }
  return count_choices({scores, ranked_axis(*node, scores), indices.size()}, places.values<int64_t>(), value, port);
}

}  // namespace ulpscope
