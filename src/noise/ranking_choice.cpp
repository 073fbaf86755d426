// The choices of an ArgMax, an ArgMin or a TopK, one for each row of scores.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "noise/choice.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// Indices into a row, best first.
using RankOrder = std::vector<int64_t>;

// One row's scores, with the sign that puts the largest first, and the range that a port may have each in.
struct ScoreRow {
  std::vector<double> score;
  std::vector<double> sigma;
  std::vector<double> low;
  std::vector<double> high;

  // How far the scores must err, in sigmas, for two of them to change places.
  double margin(int64_t a, int64_t b) const {
    return score[a] == score[b] ? 0 : std::abs(score[a] - score[b]) / std::hypot(sigma[a], sigma[b]);
  }
  bool overlap(int64_t a, int64_t b) const { return low[a] <= high[b] && low[b] <= high[a]; }
  void sort(RankOrder& order) const {
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return score[a] > score[b]; });
  }
  // The indices that are not in `order`, best first.
  RankOrder others(const RankOrder& order) const {
    std::vector<bool> is_taken(score.size());
    for (const int64_t index : order) {
      if (index >= 0) is_taken[index] = true;
    }
    RankOrder rest;
    for (int64_t index = 0; index < std::ssize(score); ++index) {
      if (!is_taken[index]) rest.push_back(index);
    }
    sort(rest);
    return rest;
  }
};

class RankingAlternatives : public Alternatives {
 public:
  RankingAlternatives(const Node& node, std::span<const Array> operands, const Array& sigma)
      : scores_(operands[0]),
        sigma_(sigma),
        sign_(node.is("ArgMin") || node.attributes.integer("largest", 1) == 0 ? -1 : 1),
        is_sorted_(node.attributes.integer("sorted", 1) != 0),
        // A NaN wins an ArgMin too, and is the largest of a TopK.
        nan_score_(node.is("ArgMin") ? kInfinity : sign_ * kInfinity) {
    Context context;
    exact_ = evaluate_taking(node, operands, {}, context).back().as(Element::f64);
    const auto later_axes = std::span(scores_.shape()).subspan((node.axis() + scores_.rank()) % scores_.rank());
    length_ = later_axes.front();
    stride_ = element_count(later_axes.subspan(1));
    rows_ = scores_.size() / length_;
    width_ = exact_.size() / rows_;
    // Each score's range gets 1 / sqrt(2) of the reach. For two equal sigmas, the ranges then overlap just when the
    // scores' difference is within reach.
    reach_ = reach_among(exact_.size()) / std::numbers::sqrt2;
  }

  int64_t width() const override { return width_; }
  int64_t place(int64_t site, int64_t offset) const override { return position(site, offset, width_); }

  int64_t open_count() const override {
    int64_t count = 0;
    for (int64_t site = 0; site < rows_; ++site) {
      const ScoreRow row = row_of(site);
      const RankOrder order = order_in(exact_, site);
      bool is_open = !is_sorted_ && width_ > 1;
      for (int64_t i = 1; i < width_; ++i) is_open |= row.overlap(order[i - 1], order[i]);
      for (const int64_t other : row.others(order)) is_open |= row.overlap(other, order.back());
      count += is_open ? 1 : 0;
    }
    return count;
  }

  std::vector<Move> moves(const Array& current) const override {
    // A row with more alternatives than this is all ties. Its nearest ones are tried.
    constexpr size_t kMostMoves = 64;
    std::vector<Move> found;
    for (int64_t site = 0; site < rows_; ++site) {
      const ScoreRow row = row_of(site);
      const RankOrder order = order_in(current, site);
      const size_t first = found.size();
      const auto propose = [&](const RankOrder& other, double margin) {
        if (is_admissible(row, other)) found.push_back({site, margin, {other.begin(), other.end()}});
      };
      const auto has_room = [&] { return found.size() - first < kMostMoves; };
      for (const int64_t other : row.others(order)) {
        for (int64_t i = width_ - 1; i >= 0 && has_room(); --i) {
          if (!row.overlap(other, order[i])) continue;
          RankOrder replaced = order;
          replaced[i] = other;
          if (is_sorted_) std::rotate(replaced.begin() + i, replaced.begin() + i + 1, replaced.end());
          propose(replaced, row.score[other] >= row.score[order[i]] ? 0 : row.margin(other, order[i]));
        }
      }
      for (int64_t distance = 1; distance < width_; ++distance) {
        for (int64_t i = 0; i + distance < width_ && has_room(); ++i) {
          if (is_sorted_ && !row.overlap(order[i], order[i + distance])) continue;
          RankOrder swapped = order;
          std::swap(swapped[i], swapped[i + distance]);
          propose(swapped, is_sorted_ ? row.margin(swapped[i], swapped[i + distance]) : 0);
        }
      }
      std::ranges::stable_sort(std::span(found).subspan(first), {}, &Move::margin);
    }
    return found;
  }

  // The move itself may only reorder what is then summed, so this takes the worst scores in place of the best.
  std::vector<double> perturbed(const Move& move) const override {
    const RankOrder all = row_of(move.site).others({});
    return {all.rbegin(), all.rbegin() + width_};
  }

  Array admitted(const Array& wanted) const override {
    Array outcomes = unshared(exact_, Element::f64);
    for (int64_t site = 0; site < rows_; ++site) {
      RankOrder order = order_in(wanted, site);
      const RankOrder exact = order_in(exact_, site);
      if (std::ranges::equal(order, exact, [](int64_t a, int64_t b) { return a < 0 || a == b; })) continue;
      const ScoreRow row = row_of(site);
      drop_impossible(row, order);
      // The places that are left keep their exact indices where they can, and else take the best unused ones.
      for (int64_t i = 0; i < width_; ++i) {
        if (order[i] < 0 && std::ranges::count(order, exact[i]) == 0) order[i] = exact[i];
      }
      const RankOrder rest = row.others(order);
      for (auto next = rest.begin(); int64_t& index : order) index = index < 0 ? *next++ : index;
      if (is_admissible(row, order)) store(order, site, outcomes);
    }
    return outcomes;
  }

  Array outcomes_behind(const Array& first_result) const override {
    Array outcomes(Element::f64, Format::f64, exact_.shape());
    for (int64_t site = 0; site < rows_; ++site) {
      const ScoreRow row = row_of(site);
      RankOrder free = row.others({});
      for (int64_t i = 0; i < width_; ++i) {
        const double seen = sign_ * first_result.at(place(site, i));
        const auto nearest =
            std::ranges::min_element(free, {}, [&](int64_t index) { return std::abs(row.score[index] - seen); });
        outcomes.set(place(site, i), std::isnan(seen) ? kNan : static_cast<double>(*nearest));
        if (!std::isnan(seen)) free.erase(nearest);
      }
    }
    return outcomes;
  }

  Array drawn(double scale, Seed seed) const override {
    Array outcomes(Element::f64, Format::f64, exact_.shape());
    for (int64_t site = 0; site < rows_; ++site) {
      ScoreRow row = row_of(site);
      const Seed own = seed.then(site);
      for (int64_t i = 0; i < length_; ++i) {
        const double error = scale * row.sigma[i] * bell_draw(static_cast<uint32_t>(own.bits() + i));
        row.score[i] = std::clamp(row.score[i] + error, row.low[i], row.high[i]);
      }
      RankOrder order(length_);
      std::iota(order.begin(), order.end(), 0);
      // A stable sort of a shuffled row breaks exact ties at random.
      shuffle(order, own);
      row.sort(order);
      order.resize(width_);
      if (!is_sorted_) shuffle(order, own.then(length_));
      store(order, site, outcomes);
    }
    return outcomes;
  }

  Flips flips(const Array& outcomes) const override {
    Flips found;
    double squared_loss = 0;
    int64_t flat_rows = 0;
    int64_t newcomers = 0;
    for (int64_t site = 0; site < rows_; ++site) {
      RankOrder order = order_in(outcomes, site);
      const RankOrder exact = order_in(exact_, site);
      if (order == exact || (!is_sorted_ && std::ranges::is_permutation(order, exact))) continue;
      const ScoreRow row = row_of(site);
      if (!is_sorted_) row.sort(order);
      ++found.count;
      std::vector<bool> is_exact(length_);
      for (const int64_t index : exact) is_exact[index] = true;
      newcomers += std::ranges::count_if(order, [&](int64_t index) { return !is_exact[index]; });
      const double spread = deviation_of(row.score);
      flat_rows += spread == 0 ? 1 : 0;
      for (int64_t i = 0; i < width_; ++i) {
        const double margin = row.margin(order[i], exact[i]);
        // Two scores that change places count once, where the lower one has come first.
        if (!(row.score[order[i]] < row.score[exact[i]]) || !std::isfinite(margin)) continue;
        found.widest_margin = std::max(found.widest_margin, margin);
        found.sum_of_squares += margin * margin;
        squared_loss += std::pow((row.score[order[i]] - row.score[exact[i]]) / spread, 2);
      }
    }
    // An index is as wrong as its score is far from the right one.
    found.are_overwhelming = squared_loss > std::pow(policy::kWeakestPass, 2) * static_cast<double>(exact_.size()) ||
                             static_cast<double>(flat_rows) > policy::kMostOverturned * static_cast<double>(rows_);
    // Among a few choices, most may be near ties by chance.
    found.are_overwhelming |=
        exact_.size() >= policy::kFewestConstant &&
        static_cast<double>(newcomers) > policy::kMostOverturned * static_cast<double>(exact_.size());
    return found;
  }

 private:
  int64_t position(int64_t site, int64_t offset, int64_t extent) const {
    return (site / stride_ * extent + offset) * stride_ + site % stride_;
  }

  ScoreRow row_of(int64_t site) const {
    ScoreRow row;
    for (int64_t i = 0; i < length_; ++i) {
      const int64_t at = position(site, i, length_);
      const double score = row.score.emplace_back(std::isnan(scores_.at(at)) ? nan_score_ : sign_ * scores_.at(at));
      const double sigma = row.sigma.emplace_back(sigma_ ? sigma_.at(at) : 0);
      row.low.push_back(score - reach_ * sigma);
      row.high.push_back(score + reach_ * sigma);
    }
    return row;
  }

  // Returns a site's outcomes as indices, with -1 for any value that is not a valid index into the row.
  RankOrder order_in(const Array& outcomes, int64_t site) const {
    RankOrder order(width_);
    for (int64_t i = 0; i < width_; ++i) {
      const double index = outcomes.at(place(site, i));
      const bool is_index = index >= 0 && index < static_cast<double>(length_) && index == std::floor(index);
      order[i] = is_index ? static_cast<int64_t>(index) : -1;
    }
    return order;
  }

  void store(const RankOrder& order, int64_t site, Array& outcomes) const {
    for (int64_t i = 0; i < width_; ++i) outcomes.set(place(site, i), static_cast<double>(order[i]));
  }

  // Whether some scores within their ranges give this order. Each score is put as high as those before it allow.
  bool is_admissible(const ScoreRow& row, const RankOrder& order) const {
    std::vector<bool> is_taken(length_);
    double level = kInfinity;
    for (const int64_t index : order) {
      level = std::min(level, row.high[index]);
      if (is_sorted_ && level < row.low[index]) return false;
      is_taken[index] = true;
    }
    for (int64_t index = 0; index < length_; ++index) {
      if (!is_taken[index] && row.low[index] > level) return false;
    }
    return true;
  }

  // Sets to -1 each index that repeats or cannot have its place, so that it does not make the rest of the order
  // inadmissible.
  void drop_impossible(const ScoreRow& row, RankOrder& order) const {
    std::vector<double> lows = row.low;
    std::vector<double> highs = row.high;
    std::ranges::sort(lows, std::greater());
    std::ranges::sort(highs, std::greater());
    std::vector<bool> is_taken(length_);
    for (int64_t i = 0; i < width_; ++i) {
      const int64_t index = order[i];
      if (index < 0) continue;
      const bool fits =
          row.high[index] >= lows[is_sorted_ ? i : width_ - 1] && (!is_sorted_ || row.low[index] <= highs[i]);
      if (!fits || is_taken[index]) order[i] = -1;
      is_taken[index] = is_taken[index] || fits;
    }
  }

  static void shuffle(RankOrder& order, Seed seed) {
    for (size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[seed.then(i).bits() % (i + 1)]);
  }

  static double deviation_of(std::vector<double> scores) {
    std::erase_if(scores, [](double score) { return !std::isfinite(score); });
    const auto count = static_cast<double>(std::max<size_t>(scores.size(), 1));
    const double first = scores.empty() ? 0 : scores.front();
    double sum = 0;
    double squares = 0;
    for (const double score : scores) {
      sum += score - first;
      squares += (score - first) * (score - first);
    }
    return std::sqrt(std::max(squares / count - sum * sum / (count * count), 0.0));
  }

  Array scores_;
  Array sigma_;
  double sign_;
  bool is_sorted_;
  double nan_score_;
  int64_t length_ = 0;
  int64_t stride_ = 1;
  int64_t rows_ = 0;
  int64_t width_ = 0;
  double reach_ = 0;
};

}  // namespace

std::unique_ptr<Alternatives> ranking_alternatives(const Node& node, std::span<const Array> operands,
                                                   const Array& sigma) {
  if (operands[0].size() == 0 || (sigma && sigma.shape() != operands[0].shape())) return nullptr;
  auto alternatives = std::make_unique<RankingAlternatives>(node, operands, sigma);
  return alternatives->exact().size() > 0 ? std::move(alternatives) : nullptr;
}

}  // namespace ulpscope
