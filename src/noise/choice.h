#pragma once

// A node whose result jumps at a threshold makes choices: one for each element, or for each row of a ranking. Rounding
// can turn those that are close. All noisy copies follow the same outcomes, a branch, and this is the record of it.

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/context.h"
#include "noise/random.h"

namespace ulpscope {

// Outcomes are held as f64 in the shape of the node's last result: the indices of a ranking, or else its only result.
struct Choice {
  // The error of the scores, as f32: of each ranked one, or of each element's distance from its threshold. Empty if
  // every port has the same scores.
  Array sigma;
  // The outcomes that the port is taken to have, with NaN where the exact one stands. Empty if all do.
  Array taken;
};

using Branch = std::unordered_map<const Node*, Choice>;

// Another outcome of one choice.
struct Move {
  // The element, or the row of a ranking.
  int64_t site = 0;
  // How far the scores must err for it, in sigmas.
  double margin = 0;
  std::vector<double> outcome;
};

// The choices that went against the exact result.
struct Flips {
  int64_t count = 0;
  double widest_margin = 0;
  // This sums the squares of the margins. Equal scores go the same way, and count once.
  double sum_of_squares = 0;
  // Whether so much is overturned that the outcomes no longer tell a right port from a wrong one.
  bool are_overwhelming = false;
};

// The choices of one node on given operands, and what rounding can make of them.
class Alternatives {
 public:
  virtual ~Alternatives() = default;

  const Array& exact() const { return exact_; }
  // The number of places that a site has in the outcomes, and where one of them is.
  virtual int64_t width() const { return 1; }
  virtual int64_t place(int64_t site, int64_t /*offset*/) const { return site; }

  // The choices that could go another way.
  virtual int64_t open_count() const = 0;
  // The admissible outcomes that are one change away from the current ones, by site and then by margin.
  virtual std::vector<Move> moves(const Array& current) const = 0;
  // An outcome of the site that changes all that depends on it. It need not be admissible.
  virtual std::vector<double> upset(const Move& move) const { return move.outcome; }
  // All outcomes: the `wanted` ones where some scores within their errors give those, and elsewhere, or where NaN is
  // wanted, exact ones.
  virtual Array admitted(const Array& wanted) const = 0;
  // The outcomes that would give these values of the node's first result.
  virtual Array outcomes_behind(const Array& first_result) const { return first_result; }
  // The outcomes for scores with a random error of `scale` sigmas, as far as that is admissible.
  virtual Array drawn(double scale, Seed seed) const = 0;
  virtual Flips flips(const Array& outcomes) const = 0;

 protected:
  Array exact_;
};

// Null if the choice's errors are those of operands of another shape.
std::unique_ptr<Alternatives> alternatives_of(const Node& node, std::span<const Array> operands, const Choice& choice);
std::unique_ptr<Alternatives> ranking_alternatives(const Node& node, std::span<const Array> operands,
                                                   const Array& sigma);
std::unique_ptr<Alternatives> threshold_alternatives(const Node& node, std::span<const Array> operands,
                                                     const Array& sigma);

// How many sigmas from a tie a choice is still open, among this many.
double reach_among(int64_t choices);

// Choice::taken for these outcomes.
Array departures(const Array& outcomes, const Array& exact);

// Runs the node with the outcomes of Choice::taken. A ranking returns all its results, asked for or not.
std::vector<Array> evaluate_taking(const Node& node, std::span<const Array> operands, const Array& taken,
                                   Context& context);

// Another arithmetic, held to a branch.
class BranchContext : public Context {
 public:
  BranchContext(Context& inner, const Branch& branch) : Context(inner.working()), inner_(inner), branch_(branch) {}

  Array admit(const Value& value, Array array) override { return inner_.admit(value, std::move(array)); }
  std::vector<Array> evaluate(const Node& node, std::span<const Array> inputs) override;

 protected:
  virtual Array taken(const Node& /*node*/, std::span<const Array> /*operands*/, const Choice& choice) const {
    return choice.taken;
  }

 private:
  Context& inner_;
  const Branch& branch_;
};

}  // namespace ulpscope
