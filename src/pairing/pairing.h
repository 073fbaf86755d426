#pragma once

// Which tensor of the port stands for which of the reference. Names are tried before any value is asked for.

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "pairing/name_map.h"
#include "tensor/model.h"
#include "tensor/trace.h"
#include "verdict/report.h"

namespace ulpscope {

// A tensor that may be paired, known by name only.
struct Candidate {
  std::string name;
  // Other names that it goes by, such as the path of the module whose result it is. A name beats an alias, unless most
  // of the other side's names are aliases.
  std::vector<std::string> aliases;
  // By content, an output of the port pairs only with an output of the reference, while one is free.
  bool is_output = false;
  // Whether it is listed as unpaired if it finds no partner.
  bool needs_partner = true;
  // This is a copy of NamedTensor::is_plain_number.
  bool is_plain_number = false;
  // The length of a counter in front of the name, as in "007_norm". It numbers a file and not a layer.
  size_t counter_length = 0;

  std::string_view label() const { return std::string_view(name).substr(counter_length); }
};

// Makes a candidate of a model's stage. Only the outputs need partners.
Candidate candidate_of(const StageInfo& stage);

// Takes the value of one candidate, by index, and keeps only a small sketch of it. Call it from one thread at a time.
using ValueSink = FunctionRef<void(size_t, const Tensor&)>;

struct Side {
  std::vector<Candidate> candidates;
  // Whether the candidates are in the order of execution.
  bool ordered = false;
  // Hands values to the sink. It is called at most once, and only if names leave a tensor of the port unpaired.
  std::function<void(ValueSink)> produce_values;
  std::span<const Skipped> skipped;
};

// Every tensor needs a partner, and the last of an ordered trace, plain numbers aside, is its output. The trace must
// outlive the result.
Side side_of(const Trace& trace);

struct PairingOptions {
  // Globs, each tried on the names and aliases of both sides.
  std::vector<std::string> only;
  std::vector<std::string> ignore;
  bool allow_missing = false;
  NameMap map;
};

// A tensor of the reference and a tensor of the port, by their indices in Side::candidates.
struct Pair {
  size_t reference = 0;
  size_t port = 0;
  PairedBy by = PairedBy::name;
  // Names a tensor of the reference that has no partner, may be its output, and also resembles the port's.
  std::string rival;
  // If the port has only the last tokens of the stage, this is their number. Otherwise it is 0.
  int64_t last_tokens = 0;
};

struct Pairing {
  // The pairs are one to one. They are in the reference's order if that is known, or else in the port's, or else in the
  // usual order of the reference's names.
  std::vector<Pair> pairs;
  Unpaired unpaired;
  std::vector<std::string> guesses;
};

// Throws if nothing pairs, or if a glob of `only` matches nothing.
Pairing pair_up(const Side& reference, const Side& port, const PairingOptions& options);

// The port may use a name for another value than the reference does: ggml's `norm`, for example, comes before its gain.
// This pairs the `suspects` among the port's tensors again, by content. Returns nothing if each keeps its partner.
std::optional<Pairing> with_better_partners(const Side& reference, const Side& port, const Pairing& pairing,
                                            std::span<const size_t> suspects, const PairingOptions& options);

}  // namespace ulpscope
