#pragma once

// The steps of pair_up(), and the state that they share.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pairing/pairing.h"

namespace ulpscope {

// The pairs that have been made so far.
class Matching {
 public:
  Matching(const Side& reference_side, const Side& port_side)
      : reference(reference_side),
        port(port_side),
        reference_taken_(reference.candidates.size()),
        port_taken_(port.candidates.size()) {}

  bool reference_is_free(size_t index) const { return reference_taken_[index] == 0; }
  bool port_is_free(size_t index) const { return port_taken_[index] == 0; }
  const std::vector<Pair>& pairs() const { return pairs_; }
  std::span<Pair> pairs() { return pairs_; }

  void add(const Pair& pair) {
    reference_taken_[pair.reference] = port_taken_[pair.port] = 1;
    pairs_.push_back(pair);
  }

  void remove_if(FunctionRef<bool(const Pair&)> is_wrong) {
    std::erase_if(pairs_, [&](const Pair& pair) {
      if (!is_wrong(pair)) return false;
      reference_taken_[pair.reference] = port_taken_[pair.port] = 0;
      return true;
    });
  }

  const Side& reference;
  const Side& port;
  // The number of elements of each candidate; empty until values have been seen, and -1 where none was.
  std::vector<int64_t> reference_sizes;
  std::vector<int64_t> port_sizes;

 private:
  std::vector<char> reference_taken_;
  std::vector<char> port_taken_;
  std::vector<Pair> pairs_;
};

// Each step pairs only what is still free.

// Marks the lines that pair something, and returns what the user should know about the others.
std::vector<std::string> match_by_map(Matching& matching, NameMap& map);
// A name that repeats pairs its first use with the first, and so on.
void match_equal_names(Matching& matching);
// Names that differ in case, in separators, or by a prefix on one side that holds no number.
void match_similar_names(Matching& matching);
// The names that llama.cpp gives to the results of a model's modules.
void match_ggml_names(Matching& matching);
// Tensors of one size whose values correlate, nearest first.
void match_by_content(Matching& matching);
// What content cannot pair because it is wrong: the same renaming as other layers, or the same place in the order.
// Overrules content where most layers agree on another renaming.
void match_by_analogy(Matching& matching);

// The first step: throws if a glob of `only` matches nothing.
void require_matching_globs(const Matching& matching, const PairingOptions& options);
// The last: the pairs that the options keep, without guesses. Throws if there is none.
Pairing selected_pairs(const Matching& matching, const PairingOptions& options);
// A guess, for the report.
std::string pairing_text(std::string_view port, std::string_view reference, PairedBy by);

// `name` with each number replaced by a letter.
std::string name_template(std::string_view name, char letter = 'N');
// Its numbers without leading zeros, each followed by a dot.
std::string numbers_of(std::string_view name);

}  // namespace ulpscope
