#pragma once

// A node whose result jumps at a threshold makes choices: one for each element, or for each row of a ranking. Rounding
// can turn those that are close. All noisy copies follow the same outcomes, a branch, which the types in this file
// record.

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/context.h"
#include "noise/random.h"

namespace ulpscope {

// The record of one node's choices. Outcomes are held as f64 in the shape of the node's last result: the indices of a
// ranking, or else its only result.
struct Choice {
  // The expected error, as f32, of each ranked score, or of each element's distance from its threshold. It is empty if
  // every port has the same scores.
  Array sigma;
  // The outcomes that the port is taken to have, with NaN where the exact one stands. It is empty if all outcomes are
  // the exact ones.
  Array taken;
};

using Branch = std::unordered_map<const Node*, Choice>;

// Another outcome of one choice.
struct Move {
  // The index of the choice: an element, or the row of a ranking.
  int64_t site = 0;
  // How far the scores must err to give this outcome, in sigmas.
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
  // width() is the number of entries that one site has in the array of outcomes, and place() is the index of one of
  // those entries.
  virtual int64_t width() const { return 1; }
  virtual int64_t place(int64_t site, int64_t /*offset*/) const { return site; }

  // The number of choices that could have another outcome.
  virtual int64_t open_count() const = 0;
  // The admissible outcomes that are one change away from the current ones, sorted by site and then by margin.
  virtual std::vector<Move> moves(const Array& current) const = 0;
  // Returns an outcome for the move's site that changes everything that depends on the site. It need not be admissible.
  virtual std::vector<double> perturbed(const Move& move) const { return move.outcome; }
  // Returns the outcomes of all sites. A site takes its `wanted` outcome if that is admissible, which means that some
  // scores within their errors give it. Otherwise, or where `wanted` is NaN, it takes the exact outcome.
  virtual Array admitted(const Array& wanted) const = 0;
  // The outcomes that would give these values of the node's first result.
  virtual Array outcomes_behind(const Array& first_result) const { return first_result; }
  // The outcomes for scores with a random error of `scale` sigmas, as far as that is admissible.
  virtual Array drawn(double scale, Seed seed) const = 0;
  virtual Flips flips(const Array& outcomes) const = 0;

 protected:
  Array exact_;
};

// Returns null if the choice's sigma was recorded for operands of another shape.
std::unique_ptr<Alternatives> alternatives_of(const Node& node, std::span<const Array> operands, const Choice& choice);
std::unique_ptr<Alternatives> ranking_alternatives(const Node& node, std::span<const Array> operands,
                                                   const Array& sigma);
std::unique_ptr<Alternatives> threshold_alternatives(const Node& node, std::span<const Array> operands,
                                                     const Array& sigma);

// Returns the distance from a tie, in sigmas, within which a choice is open, in a node that makes this many choices.
double reach_among(int64_t choices);

// Converts outcomes to the form of Choice::taken, which keeps only those that differ from the exact ones.
Array departures(const Array& outcomes, const Array& exact);

// Runs the node with the outcomes of Choice::taken. A ranking returns all its results, asked for or not.
std::vector<Array> evaluate_taking(const Node& node, std::span<const Array> operands, const Array& taken,
                                   Context& context);

// Wraps another Context, and forces each node that makes choices to take the outcomes of a branch.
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
