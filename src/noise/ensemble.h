#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "graph/array.h"
#include "graph/cut.h"
#include "noise/grid.h"
#include "noise/random.h"

namespace ulpscope {

// The number of Monte Carlo samples. With only 8, the limits would have to be far wider to keep false alarms as rare:
// 101 sigmas instead of 23, for one element among ten million.
inline constexpr int kCopies = 16;

// A summary of the arithmetic that produced a value, starting from the inputs or from the port's own values.
struct Lineage {
  // The fewest fraction bits of any format that the value went through.
  int fraction_bits = 52;
  // Whether some kernel before the value may truncate, which biases all its errors in one direction.
  bool may_truncate = false;
  // Whether the steps of a quantiser on the way count as noise.
  bool is_quantised = false;
  // The fraction bits of a floating-point format that errs as much as the coarsest quantiser that the precision
  // applied. They are kept apart from `fraction_bits`, because a quantiser does not excuse a gain.
  int quantiser_bits = 52;

  void add(const Lineage& other) {
    fraction_bits = std::min(fraction_bits, other.fraction_bits);
    may_truncate |= other.may_truncate;
    is_quantised |= other.is_quantised;
    quantiser_bits = std::min(quantiser_bits, other.quantiser_bits);
  }
};

class DeferredCopies;

// A value, and what kCopies correct ports might each have got for it.
struct Ensemble {
  // Jitter that has not been applied yet. It commutes with data movement, so an embedding table is never copied.
  struct Pending {
    Grid grid;
    Seed seed;
    // If it is not empty, this is the standard deviation, as f32, of an error that each element had before it was
    // rounded.
    Array sigma;
  };

  Array exact;
  // At most one of `copies`, `pending` and `deferred` is set. If none is, every port has the exact value.
  std::vector<Array> copies;
  std::optional<Pending> pending;
  std::shared_ptr<DeferredCopies> deferred;
  // For scores that lead to a softmax, this is the part of each score that came from a mask. It is empty if no mask
  // went in.
  Array mask;
  Lineage lineage;

  // Makes the ensemble of a value that each port rounds to `grid`.
  static Ensemble rounded(const Array& exact, const Grid& grid, Seed seed);

  explicit operator bool() const { return static_cast<bool>(exact); }
  bool is_noisy() const { return !copies.empty() || pending || deferred; }

  Array copy(int index) const;
  // Moves one noisy copy out of the ensemble, to save its memory.
  Array take_copy(int index) { return copies.empty() ? copy(index) : std::exchange(copies[index], {}); }
  // Returns the ensemble with its pending or deferred copies computed.
  Ensemble settled() const;
  // The mean squared deviation of the copies from the exact value, as f64.
  Array variance() const;
};

// The copies of a large value, which are computed a part at a time when they are asked for. A chain of nodes then takes
// each part through all its steps while that is in the cache, and the whole copies never exist. The class is not
// thread-safe.
class DeferredCopies {
 public:
  // `reads` is how often the chain's later nodes take each part. `length` counts the nodes of the chain so far.
  DeferredCopies(const Division& division, std::function<Ensemble(int64_t)> compute, int reads = 1, int length = 1)
      : division_(division), compute_(std::move(compute)), reads_(reads), length_(length) {}

  const Division& division() const { return division_; }
  int length() const { return length_; }
  // Returns one part. The most recent part is cached.
  const Ensemble& part(int64_t index);
  // Gives a part to a later node of the chain. After its last read, the part is kept no longer.
  Ensemble take_part(int64_t index);
  // Joins the parts, once. `exact` may be empty, and is then taken from them too.
  const Ensemble& whole(const Array& exact);

 private:
  Division division_;
  std::function<Ensemble(int64_t)> compute_;
  int reads_;
  int length_;
  int64_t last_index_ = -1;
  int reads_left_ = 0;
  Ensemble last_;
  Ensemble whole_;
};

// One part of a value that has no deferred copies, along the division's axis.
Ensemble part_of(const Ensemble& value, const Division& division, int64_t index);

// Applies one random rounding (see Jitter) to the values. It works in place if nothing else shares them.
Array jittered(Array values, const Grid& grid, Seed seed);

}  // namespace ulpscope
