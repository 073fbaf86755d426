#pragma once

// A port that decodes computes a prompt and then single tokens, while the reference takes them all at once.

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "tensor/model.h"
#include "tensor/trace.h"

namespace ulpscope {

// The sequence that a model is run on.
class Tokens {
 public:
  // Takes the first input with no fallback that holds integers as [tokens] or [batch, tokens], or else numbers as
  // [batch, tokens, features]. Returns nothing if no such input has more than one token.
  static std::optional<Tokens> among(const Model& model, std::span<const Tensor> inputs);

  int64_t batch() const { return batch_; }
  int64_t count() const { return count_; }
  // Whether the input holds token ids. Features need not be a sequence: they may as well be the rows of an image.
  bool are_ids() const { return are_ids_; }
  // Returns the axis of a stage that runs along the last `length` tokens, if the batch comes before it and features
  // after it.
  std::optional<int> axis_in(const Shape& shape, int64_t length) const;
  // Returns how many of the last tokens the entry holds, for a stage of that shape. The result is 0 if it holds none or
  // all.
  int64_t last_held(const Shape& shape, const NamedTensor& entry) const;
  // Returns the last `length` tokens of a stage's value, or the whole value if `length` is 0 or there is no token axis.
  Tensor last_of(const Tensor& value, int64_t length) const;
  // Whether a tensor of that shape could hold all the tokens.
  bool may_all_be_in(const Shape& shape) const;

 private:
  Tokens(int64_t batch, int64_t count, bool are_ids) : batch_(batch), count_(count), are_ids_(are_ids) {}

  int64_t batch_;
  int64_t count_;
  bool are_ids_;
};

// If the dump holds several passes over parts of the sequence, joins each tensor's parts along the token axis. Returns
// what was assumed, or nothing if it is one pass.
std::optional<std::string> join_passes(const Tokens& tokens, std::span<const StageInfo> stages, Trace& port);

}  // namespace ulpscope
