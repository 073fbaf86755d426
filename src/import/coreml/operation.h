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
struct Symbol {
  // The id is kNoValue for strings, which are in `texts`.
  ValueId id = kNoValue;
  Texts texts;
  // Whether this is part of a sparse weight that has been expanded already: the program has only the nonzero values,
  // but the constant has the zeros too.
  bool is_dense_already = false;
  // The length of the longest chain of constexpr_ operations that leads to the value.
  int compression_depth = 0;
};

// The parameters of one operation. Each getter throws if a parameter is of another kind, or is absent and there is no
// fallback. The getters that return numbers or text need the parameter to be a constant.
class Parameters {
 public:
  Parameters(const Emitter& emitter, int opset) : emitter_(emitter), opset_(opset) {}

  // Returns the number of the opset, such as 5 for CoreML5.
  int opset() const { return opset_; }
  void bind(std::string_view name, Symbol symbol);
  // Throws if a parameter was never asked for, since it may have changed the result.
  void require_all_read() const;
  // Returns the greatest compression depth of any parameter.
  int compression_depth() const;

  bool has(std::string_view name) const;
  void ignore(std::initializer_list<std::string_view> names) const;
  const Symbol& symbol(std::string_view name) const;
  ValueId value(std::string_view name) const;
  ValueId value_or_none(std::string_view name) const { return has(name) ? value(name) : kNoValue; }
  // Returns the values of a parameter with several bindings.
  Values values(std::string_view name) const;

  // Returns the declared shape, in which an extent may be kFree.
  Shape shape(std::string_view name) const;
  int64_t rank(std::string_view name) const { return std::ssize(shape(name)); }
  // Throws if the extent is not fixed.
  int64_t extent(std::string_view name, int64_t axis) const;

  Tensor tensor(std::string_view name) const;
  Integers integers(std::string_view name) const;
  Integers integers(std::string_view name, Integers fallback) const;
  double number(std::string_view name, std::optional<double> fallback = {}) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  std::string_view text(std::string_view name) const;
  // Returns the member of `choices` that the parameter equals, ignoring case. The first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices) const;

  // The declared types of the results.
  std::vector<Type> results;

 private:
  struct Entry {
    std::vector<Symbol> symbols;
    mutable bool was_read = false;
  };

  const std::vector<Symbol>& symbols(std::string_view name) const;

  const Emitter& emitter_;
  int opset_;
  std::map<std::string, Entry, std::less<>> entries_;
};

// Counts a negative axis from the end.
int64_t axis_within(int64_t axis, int64_t rank);
// Returns first, first + 1, ... end - 1.
Integers axes_from(int64_t first, int64_t end);
// Returns the order that undoes a transposition.
Integers inverse_of(const Integers& order);

// A row of the table of operations.
struct Operation {
  std::string_view name;
  // Emits the operation's nodes, and returns its results. The results are then cast to their declared formats.
  Values (*lower)(const Parameters& in, Emitter& out, std::string_view op) = nullptr;
  // This is passed to a `lower` that serves several rows. It is usually the name of the graph's operator.
  std::string_view op;
};

// Returns null if the operation is not supported. BlockReader handles constants, states and control flow itself, so
// they are not in the table.
const Operation* find_operation(std::string_view name);

}  // namespace ulpscope::coreml
