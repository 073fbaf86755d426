#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "graph/array.h"
#include "noise/grid.h"
#include "noise/random.h"

namespace ulpscope {

// With 8, the limits must be far wider to keep false alarms as rare: 101 against 23 for one element among ten million.
inline constexpr int kCopies = 16;

// A value, and what kCopies correct ports might each have got for it.
struct Ensemble {
  // Jitter that has not been applied yet. It commutes with data movement, so an embedding table is never copied.
  struct Pending {
    Grid grid;
    Seed seed;
    // If there is one: the standard deviation, as f32, of an error that each element had before it was rounded.
    Array sigma;
  };

  Array exact;
  // At most one of these two is there. With neither, every port has the exact value.
  std::vector<Array> copies;
  std::optional<Pending> pending;

  // A value that each port holds a rounding of.
  static Ensemble rounded(const Array& exact, const Grid& grid, Seed seed);

  explicit operator bool() const { return static_cast<bool>(exact); }
  bool is_noisy() const { return !copies.empty() || pending; }

  Array copy(int index) const;
  // The same, which it then no longer holds.
  Array take_copy(int index) { return copies.empty() ? copy(index) : std::exchange(copies[index], {}); }
  // The same with nothing pending.
  Ensemble settled() const;
  // The mean squared deviation of the copies from the exact value, as f64.
  Array variance() const;
};

// In place, if nothing else shares the values.
Array jittered(Array values, const Grid& grid, Seed seed);

}  // namespace ulpscope
