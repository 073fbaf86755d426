#pragma once

// Which of the port's tensors stands for which weight of the model.

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "pairing/name_map.h"
#include "pairing/weights/arrangement.h"
#include "pairing/weights/cuts.h"
#include "tensor/trace.h"
#include "verdict/report.h"

namespace ulpscope {

struct WeightPair {
  size_t model = 0;
  size_t port = 0;
  PairedBy by = PairedBy::name;
  // The port's tensor as it is stored. For a headerless file, this is the reading that fits best.
  Tensor stored;
  // The arrangement is empty if the sizes differ.
  Arrangement arrangement;
  // Whether one of the two tensors is in an earlier pair, as when an embedding is tied to the output layer or an
  // exporter has merged equal weights. Nothing but their values speaks for such a pair.
  bool is_second = false;
};

struct WeightPairing {
  // The pairs index these lists. They hold the tensors of each side, with pieces in place of the tensors that had to be
  // cut.
  std::vector<NamedTensor> model;
  std::vector<NamedTensor> port;
  // There is one cut for each of the model's tensors, as they were given.
  std::vector<WeightCut> cuts;
  std::vector<WeightPair> pairs;
  // This is the user's map, with a mark on each line that paired a weight.
  NameMap map;
};

// Pairs by the map, by equal names, by content, by similar names, and last where one matrix of a size is left on each
// side. What is then left is cut into pieces where those fit.
WeightPairing pair_weights(std::span<const NamedTensor> model, std::span<const NamedTensor> port, const NameMap& map);

}  // namespace ulpscope
