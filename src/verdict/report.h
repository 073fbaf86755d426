#pragma once

// The result of `diff` and `check`, as plain data. Renderers print it and decide nothing. Texts hold users' names as
// they are, so each renderer escapes what it prints.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensor/tensor.h"
#include "verdict/decide.h"
#include "verdict/statistics.h"

namespace ulpscope {

// An explanation that was tested.
struct Finding {
  std::string kind;    // A stable word for scripts, such as "gelu_tanh" or "axes_permuted".
  std::string detail;  // Whole sentences.
  // Whether the effect is so slight that rounding in a trained network can look the same. Such a finding casts doubt on
  // a pass, but proves no fault.
  bool is_faint = false;
  // Whether the finding is a gain or an offset, which many causes have as their symptom.
  bool is_symptom = false;
};

// A figure that only some rules have, such as "max_ulps".
struct Figure {
  std::string key;
  double value = 0;
};

// Where the errors of a stage lie and how large they are, as z.
struct ErrorPicture {
  // Bin 0 counts equal elements, and bin b those with z in [2^(b - kBinOfOne), 2^(b - kBinOfOne + 1)). The second and
  // the last bin take everything beyond.
  static constexpr int kBins = 34;
  static constexpr int kBinOfOne = 9;

  // The tensor as a matrix, cut into a grid of cells that each hold their largest z.
  int64_t tensor_rows = 0;
  int64_t tensor_columns = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<float> cells;
  std::vector<int64_t> histogram;
};

// The choices on the way to a stage that were so close to a tie that either outcome counted as right.
struct ChoiceCounts {
  int64_t open = 0;
  // `flipped` counts the choices where the port took another outcome than the exact one, and `widest_margin` is the
  // widest of their margins in sigmas.
  int64_t flipped = 0;
  double widest_margin = 0;
};

enum class PairedBy : uint8_t { name, map, similar_name, content, position, part };

struct Stage {
  std::string name;  // The stage's name in the reference.
  std::string port_name;
  PairedBy paired_by = PairedBy::name;
  std::string origin;  // The source location, such as "model.py:88".
  // The case that the stage is from, counted from 1. It is 0 if there is only one case.
  int case_number = 0;
  Shape shape;
  Evidence evidence;
  // This is absent if the two sides have different numbers of elements.
  std::optional<Statistics> statistics;
  // If the stage was judged from the port's own earlier stages, these are its statistics against the reference's own
  // run, with inherited errors. They are computed on request.
  std::optional<Statistics> inherited;
  ChoiceCounts choices;
  // If the stage differs and has an axis of tokens, this is the first token whose errors are too large.
  std::optional<int64_t> first_token;
  // The RMS z of each token, for the chart of a stage that has an axis of tokens. It is NaN for a token that the port
  // did not dump.
  std::vector<float> token_scores;
  std::string precision;  // The precision that the stage was held to, if any.
  std::vector<Figure> figures;
  // Changes to the model that reproduce the port, best first.
  std::vector<Finding> causes;
  // What the values alone show.
  std::vector<Finding> patterns;
  std::vector<std::string> notes;
  std::string next_step;
  std::optional<ErrorPicture> picture;

  Verdict verdict() const { return decide(evidence); }
  bool differs() const { return verdict() == Verdict::differs; }
  // Returns null unless the stage's errors were compared with expected ones.
  const SizeTest* size() const { return evidence.sizes.empty() ? nullptr : &evidence.sizes.front(); }
  // Adds a doubt, and what to do about it.
  void doubt(Doubt kind, std::string advice) {
    evidence.add(kind);
    next_step = std::move(advice);
  }
};

// Tensors that needed a partner and found none.
struct Unpaired {
  std::vector<std::string> reference;
  std::vector<std::string> port;
  // Whether the user allowed tensors to stay unpaired.
  bool allowed = false;

  bool stands_in_the_way() const { return !allowed && !(reference.empty() && port.empty()); }
};

// A stage that did not pass, and whose relative error is several times that of any stage before it.
struct Jump {
  size_t stage = 0;
  double factor = 0;
};

struct FileHash {
  std::string path;
  std::string sha256;
};

// A doubt about the port as a whole.
struct Reservation {
  Doubt kind;
  // This text completes the sentence "every stage passes, but".
  std::string text;
  std::string next_step;
};

// Slices of a weight, such as experts, that nothing reads.
struct UnreachedSlices {
  std::set<int64_t> indices;
  // The number of values in each slice.
  int64_t size = 0;

  void keep_common(const UnreachedSlices& other) {
    std::erase_if(indices, [&](int64_t index) { return !other.indices.contains(index); });
  }
};

// What the inputs left untested.
struct Coverage {
  // The key is the name of the weight.
  std::map<std::string, UnreachedSlices> unreached;
  // The most tokens in any case, or 0 if the model takes no tokens.
  int64_t longest_sequence = 0;
};

// What became of the cases that were chosen for a kernel.
struct KernelCases {
  int64_t judged = 0;
  // The median over the cases of the error that they rule out, for the result where that is largest.
  double typical_bound = 0;
  std::vector<std::string> covered;
  // Each is a kind of case, and why it was not judged.
  std::vector<std::string> left_out;
  // These three are empty unless the kernel failed. They hold the smallest failing case, the condition that completes
  // the sentence "It fails", and a call that repeats the failure.
  std::string smallest;
  std::string condition;
  std::string replay;
  std::string next_step;
};

struct Report {
  // The two sides, as the user named them.
  std::string reference;
  std::string port;
  std::string rule;  // The rule of the comparison, such as "rtol 0.001, atol 1e-05".
  // Whether each stage was computed from the port's own earlier values, so that no error is inherited.
  bool reanchored = false;
  // The stages are in the order of execution, as far as it is known.
  std::vector<Stage> stages;
  // The first `weight_count` stages are the port's own weights.
  size_t weight_count = 0;
  std::vector<Jump> jumps;  // The jumps are in the order of the stages. There are none if the stages are reanchored.
  Unpaired unpaired;
  // What stopped a kernel or broke its contract, so that there are no stages.
  std::optional<Finding> fault;
  std::vector<std::string> guesses;
  std::vector<std::string> notes;
  int case_count = 1;
  Coverage coverage;
  std::optional<KernelCases> kernel;
  std::vector<std::string> files;  // Every file that was read.
  std::vector<FileHash> hashes;    // The files are hashed on request.

  std::vector<Reservation> reservations;
  // For a graph that holds for one branch: the outcomes of the choices that the check took, by their values' names.
  std::vector<std::pair<std::string, Tensor>> outcomes;

  // Pools the evidence of the stages, the unpaired tensors, the fault and the reservations.
  Evidence evidence() const;
  Verdict verdict() const { return decide(evidence()); }
  std::optional<std::string> first_difference() const;
  std::string next_step() const;
};

// A ratio in two digits, as people write it: "0.33", "2700", "1.4e+07".
std::string ratio_text(double ratio);

// Stores the statistics, and what they show under any rule: a NaN or an infinity on one side is a fault, a stage with
// next to nothing finite tests nothing, and equal values are identical. Returns true if the values are equal or have a
// non-finite mismatch, so that no rule need be applied.
bool record_statistics(const Statistics& statistics, Stage& stage);

// The first stage that differs, or else the first that is undecided, or null.
const Stage* first_failure(std::span<const Stage> stages);

// The stage to look at first: the first that differs, or else the one with the largest jump, or else first_failure().
const Stage* prime_suspect(const Report& report);

}  // namespace ulpscope
