#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "import/coreml/constant.h"
#include "import/coreml/emitter.h"

namespace ulpscope::coreml {

// What a name of the program stands for.
struct Term {
  // kNoValue for strings.
  ValueId id = kNoValue;
  Texts texts;
  // The program has only the nonzero values of a sparse weight, but the constant has the zeros too.
  bool is_dense_already = false;
  // The longest chain of constexpr_ operations that leads to it.
  int compression_depth = 0;
};

// The parameters of one operation. Each getter throws if a parameter is of another kind, or is absent and there is no
// fallback. Those that give numbers or text need a constant.
class Parameters {
 public:
  Parameters(const Emitter& emitter, int opset) : emitter_(emitter), opset_(opset) {}

  // 5 for CoreML5.
  int opset() const { return opset_; }
  void bind(std::string_view name, Term term);
  // Throws if a parameter was never asked for, since it may have changed the result.
  void require_all_read() const;
  // The greatest among its terms.
  int compression_depth() const;

  bool has(std::string_view name) const;
  void ignore(std::initializer_list<std::string_view> names) const;
  const Term& term(std::string_view name) const;
  ValueId value(std::string_view name) const;
  ValueId value_or_none(std::string_view name) const { return has(name) ? value(name) : kNoValue; }
  // Returns the values of a parameter with several bindings.
  Values values(std::string_view name) const;

  // The declared shape, in which an extent may be kFree.
  Shape shape(std::string_view name) const;
  int64_t rank(std::string_view name) const { return std::ssize(shape(name)); }
  // Throws if it is free.
  int64_t extent(std::string_view name, int64_t axis) const;

  Tensor tensor(std::string_view name) const;
  Integers integers(std::string_view name) const;
  Integers integers(std::string_view name, Integers fallback) const;
  double number(std::string_view name, std::optional<double> fallback = {}) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  std::string_view text(std::string_view name) const;
  // One of `choices` in any case, and the first of them if it is absent.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices) const;

  // The declared types of the results.
  std::vector<Type> results;

 private:
  struct Entry {
    std::vector<Term> terms;
    mutable bool was_read = false;
  };

  const std::vector<Term>& terms(std::string_view name) const;

  const Emitter& emitter_;
  int opset_;
  std::map<std::string, Entry, std::less<>> entries_;
};

// Counts a negative axis from the end.
int64_t axis_within(int64_t axis, int64_t rank);
// first, first + 1, ... end - 1.
Integers axes_from(int64_t first, int64_t end);
// The order that undoes a transposition.
Integers inverse_of(const Integers& order);

// A row of the table of operations.
struct Operation {
  std::string_view name;
  // Emits its nodes, and returns its results. They are then cast to their declared formats.
  Values (*lower)(const Parameters& in, Emitter& out, std::string_view op) = nullptr;
  // For `lower`, where it serves several rows: the graph's operator, as a rule.
  std::string_view op;
};

// Null if it is not supported. Constants, states and control flow are the importer's own, and are not in the table.
const Operation* find_operation(std::string_view name);

}  // namespace ulpscope::coreml
