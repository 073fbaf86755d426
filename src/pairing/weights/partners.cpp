#include "pairing/weights/partners.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>

#include "base/containers.h"
#include "measure/reconcile.h"
#include "measure/sampling.h"
#include "pairing/matching.h"
#include "pairing/weights/roles.h"

namespace ulpscope {
namespace {

constexpr int64_t kWeightSamples = 256;
constexpr double kUnlike = std::numeric_limits<double>::infinity();

std::vector<double> sample_of(const Tensor& tensor, const Arrangement& arrangement) {
  std::vector<double> values;
  for (const int64_t index : spread_indices(tensor.size(), kWeightSamples)) {
    double value = 0;
    tensor.read(arrangement.port_index(index), std::span(&value, 1));
    values.push_back(std::isfinite(value) ? value : 0);
  }
  return values;
}

// Returns the relative distance of two samples if they correlate or are nearly equal, and otherwise kUnlike. Quantising
// to three levels keeps a correlation of 0.88. Unrelated samples of 32 values reach 0.8 less than once in ten million
// tries.
double distance_if_alike(std::span<const double> a, std::span<const double> b) {
  const auto count = static_cast<double>(a.size());
  double sum_a = 0, sum_b = 0, aa = 0, bb = 0, ab = 0, errors = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    sum_a += a[i];
    sum_b += b[i];
    aa += a[i] * a[i];
    bb += b[i] * b[i];
    ab += a[i] * b[i];
    errors += (a[i] - b[i]) * (a[i] - b[i]);
  }
  const double distance = errors == 0 ? 0 : std::sqrt(2 * errors / (aa + bb));
  const double spread = std::sqrt((aa - sum_a * sum_a / count) * (bb - sum_b * sum_b / count));
  const bool correlates =
      count >= 32 && spread > 1e-9 * std::sqrt(aa * bb) && ab - sum_a * sum_b / count > 0.8 * spread;
  return correlates || distance <= 0.02 ? distance : kUnlike;
}

Side side_of_names(std::span<const NamedTensor> entries) {
  Side side;
  for (const NamedTensor& entry : entries) side.candidates.push_back({.name = entry.name});
  return side;
}

class WeightMatcher {
 public:
  WeightMatcher(std::span<const NamedTensor> model, std::span<const NamedTensor> port)
      : model_(model), port_(port), matching_(model_side_, port_side_) {
    for (const NamedTensor& weight : model) {
      model_samples_.push_back(sample_of(weight.tensor, {{weight.tensor.size()}, {1}}));
    }
  }

  WeightPairing pair(const NameMap& map) {
    WeightPairing pairing{.map = map};
    match_by_map(matching_, pairing.map);
    match_equal_names(matching_);
    matching_.remove_if([&](const Pair& pair) { return is_equal_by_chance(pair); });
    const std::vector<Likeness> likenesses = find_likenesses();
    for (const Likeness& likeness : likenesses) {
      if (free_sides(likeness.pair) == 2) matching_.add(likeness.pair);
    }
    match_equal_names(matching_);
    match_similar_names(matching_);
    match_last_matrices();

    std::vector<bool> model_is_paired(model_.size());
    std::vector<bool> port_is_paired(port_.size());
    const auto take = [&](const Pair& pair, bool is_second) {
      const std::optional<ViewFit> fit = best_fit(pair.reference, pair.port);
      if (!fit && pair.by == PairedBy::similar_name) return;
      pairing.pairs.push_back({pair.reference, pair.port, pair.by, fit ? fit->view->stored : port_[pair.port].tensor,
                               fit ? fit->view->arrangement : Arrangement(), is_second});
      model_is_paired[pair.reference] = port_is_paired[pair.port] = true;
    };
    for (const Pair& pair : matching_.pairs()) take(pair, false);
    for (const auto& [distance, pair] : likenesses) {
      if (model_is_paired[pair.reference] != port_is_paired[pair.port]) take(pair, true);
    }
    return pairing;
  }

 private:
  struct View {
    Tensor stored;
    Arrangement arrangement;
    std::vector<double> sample;
  };
  struct ViewFit {
    const View* view;
    double distance;
  };
  struct Likeness {
    double distance;
    Pair pair;
  };

  int free_sides(const Pair& pair) const {
    return (matching_.reference_is_free(pair.reference) ? 1 : 0) + (matching_.port_is_free(pair.port) ? 1 : 0);
  }

  const std::vector<View>& views(size_t port, const Shape& shape) {
    const auto [place, is_new] = views_.try_emplace({port, shape});
    for (const Tensor& stored : is_new ? possible_readings(port_[port]) : std::vector<Tensor>()) {
      if (stored.size() != element_count(shape)) continue;
      for (const Arrangement& arrangement : arrangements(stored.shape(), shape)) {
        place->second.push_back({stored, arrangement, sample_of(stored, arrangement)});
      }
    }
    return place->second;
  }

  // Returns nothing if the sizes differ. A later view must fit clearly better: in a smooth table, such as one of
  // positions, a wrong order of the rows may seem a little better by chance.
  std::optional<ViewFit> best_fit(size_t model, size_t port) {
    std::optional<ViewFit> best;
    for (const View& view : views(port, model_[model].tensor.shape())) {
      const double distance = distance_if_alike(model_samples_[model], view.sample);
      if (!best || distance < 0.7 * best->distance) best = {&view, distance};
    }
    return best;
  }

  // PyTorch's exporters number the weights that they derive, and any change to the model shifts the numbers.
  bool is_equal_by_chance(const Pair& pair) {
    const std::string& name = model_[pair.reference].name;
    if (pair.by != PairedBy::name || (!name.starts_with("onnx::") && !name.starts_with("val_"))) return false;
    const std::optional<ViewFit> fit = best_fit(pair.reference, pair.port);
    return !fit || fit->distance == kUnlike;
  }

  // Returns the pairs that resemble each other, the nearest first. A single number is skipped, since it is as likely to
  // be a literal as a weight.
  std::vector<Likeness> find_likenesses() {
    const std::vector<WeightPlace> model_places = places_of(model_);
    const std::vector<WeightPlace> port_places = places_of(port_);
    std::vector<Likeness> found;
    for (size_t port = 0; port < port_.size(); ++port) {
      for (size_t model = 0; model < model_.size(); ++model) {
        const Pair pair{model, port, PairedBy::content};
        if (free_sides(pair) == 0 || model_[model].tensor.size() < 2) continue;
        const auto fit = best_fit(model, port);
        if (!fit || fit->distance == kUnlike) continue;
        // Among equal tensors, such as gains of one, the names decide.
        const bool conflicts = !conflict_between(model_places[model], port_places[port]).empty();
        found.push_back({conflicts ? 1.01 * fit->distance + 1e-12 : fit->distance, pair});
      }
    }
    std::ranges::stable_sort(found, {}, &Likeness::distance);
    return found;
  }

  // Pairs the only matrices of a size that are left, so that a matrix that is all wrong is reported as wrong, and not
  // just as unpaired.
  void match_last_matrices() {
    std::map<int64_t, std::pair<std::vector<size_t>, std::vector<size_t>>> by_size;
    for (size_t i = 0; i < model_.size(); ++i) {
      const Tensor& weight = model_[i].tensor;
      const bool is_matrix = std::ranges::count_if(weight.shape(), [](int64_t extent) { return extent > 1; }) > 1;
      if (matching_.reference_is_free(i) && is_matrix) by_size[weight.size()].first.push_back(i);
    }
    for (size_t i = 0; i < port_.size(); ++i) {
      if (matching_.port_is_free(i) && !port_[i].headerless) by_size[port_[i].tensor.size()].second.push_back(i);
    }
    for (const auto& [size, left] : by_size) {
      if (left.first.size() == 1 && left.second.size() == 1) {
        matching_.add({left.first[0], left.second[0], PairedBy::position});
      }
    }
  }

  std::span<const NamedTensor> model_;
  std::span<const NamedTensor> port_;
  Side model_side_ = side_of_names(model_);
  Side port_side_ = side_of_names(port_);
  Matching matching_;
  std::vector<std::vector<double>> model_samples_;
  // The key is the index of the port's tensor and the shape that it is taken to have.
  std::map<std::pair<size_t, Shape>, std::vector<View>> views_;
};

bool may_be_alike(const Tensor& model, const Tensor& port) {
  const std::vector<double> sample = sample_of(model, {{model.size()}, {1}});
  return std::ranges::any_of(arrangements(port.shape(), model.shape()), [&](const Arrangement& arrangement) {
    return distance_if_alike(sample, sample_of(port, arrangement)) < kUnlike;
  });
}

// Cuts each free tensor of one side that holds free ones of the other. Returns the side with pieces in their place.
std::vector<NamedTensor> cut_side(std::span<const NamedTensor> side, const std::vector<bool>& is_paired,
                                  std::vector<Tensor> parts, FunctionRef<bool(const Tensor&, const Tensor&)> are_alike,
                                  std::vector<WeightCut>& cuts) {
  std::vector<NamedTensor> result;
  for (size_t i = 0; i < side.size(); ++i) {
    cuts.push_back(is_paired[i] || side[i].headerless ? WeightCut() : cut_to_fit(side[i].tensor, parts, are_alike));
    if (cuts.back().lengths.empty()) result.push_back(side[i]);
    append(result, cuts.back().pieces_of(side[i]));
  }
  return result;
}

std::vector<Tensor> free_tensors(std::span<const NamedTensor> side, const std::vector<bool>& is_paired) {
  // Fewer values than this resemble a piece of something by chance.
  constexpr int64_t kSmallestPiece = 8;
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < side.size(); ++i) {
    if (!is_paired[i] && !side[i].headerless && side[i].tensor.size() >= kSmallestPiece)
      tensors.push_back(side[i].tensor);
  }
  return tensors;
}

}  // namespace

WeightPairing pair_weights(std::span<const NamedTensor> model, std::span<const NamedTensor> port, const NameMap& map) {
  WeightPairing pairing = WeightMatcher(model, port).pair(map);
  std::vector<bool> model_is_paired(model.size());
  std::vector<bool> port_is_paired(port.size());
  for (const WeightPair& pair : pairing.pairs) {
    if (pair.stored.size() == model[pair.model].tensor.size())
      model_is_paired[pair.model] = port_is_paired[pair.port] = true;
  }
  std::vector<WeightCut> model_cuts;
  std::vector<WeightCut> port_cuts;
  auto model_pieces = cut_side(
      model, model_is_paired, free_tensors(port, port_is_paired),
      [](const Tensor& piece, const Tensor& part) { return may_be_alike(piece, part); }, model_cuts);
  auto port_pieces = cut_side(
      port, port_is_paired, free_tensors(model, model_is_paired),
      [](const Tensor& piece, const Tensor& part) { return may_be_alike(part, piece); }, port_cuts);
  if (model_pieces.size() + port_pieces.size() > model.size() + port.size())
    pairing = WeightMatcher(model_pieces, port_pieces).pair(map);
  pairing.model = std::move(model_pieces);
  pairing.port = std::move(port_pieces);
  pairing.cuts = std::move(model_cuts);
  return pairing;
}

}  // namespace ulpscope
