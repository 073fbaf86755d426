#pragma once

// The steps of pair_up(), and the state that they share.

#include <cstddef>
#include <map>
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
  // These hold the number of elements of each candidate. They are empty until values have been seen, and have -1 for a
  // candidate whose value was not seen.
  std::vector<int64_t> reference_sizes;
  std::vector<int64_t> port_sizes;
  // For a port's tensor that is paired by content and may be its output, the reference's next best candidate.
  std::map<size_t, size_t> rivals;

 private:
  std::vector<char> reference_taken_;
  std::vector<char> port_taken_;
  std::vector<Pair> pairs_;
};

// Each step pairs only what is still free.

// Pairs by the user's map. Marks the lines that pair something, and returns what the user should know about the others.
std::vector<std::string> match_by_map(Matching& matching, NameMap& map);
// Pairs equal names. If a name repeats, its first use pairs with the first on the other side, and so on.
void match_equal_names(Matching& matching);
// Pairs names that differ in case, in separators, or by a prefix on one side that holds no number.
void match_similar_names(Matching& matching);
// Pairs the names that llama.cpp gives to the results of a model's modules.
void match_ggml_names(Matching& matching);
// Pairs tensors of one size whose values correlate, the nearest first.
void match_by_content(Matching& matching);
// Pairs tensors that are too wrong to pair by content. It goes by the renaming that other layers have, or by the
// position in the order. It overrules content where most layers agree on another renaming.
void match_by_analogy(Matching& matching);

// Throws if a glob of `only` matches nothing. This is the first step.
void require_matching_globs(const Matching& matching, const PairingOptions& options);
// Returns the pairs that the options keep, without guesses, and throws if there is none. This is the last step.
Pairing selected_pairs(const Matching& matching, const PairingOptions& options);
// Returns the line with which the report describes a guessed pair.
std::string pairing_text(std::string_view port, std::string_view reference, PairedBy by);

// Returns `name` with each number replaced by a letter.
std::string name_template(std::string_view name, char letter = 'N');
// Returns the numbers in `name` without leading zeros, each followed by a dot.
std::string numbers_of(std::string_view name);

}  // namespace ulpscope
