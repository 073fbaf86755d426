#pragma once

// A PTX file as it is written. Names are views of the module's text.

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/syntax/types.h"

namespace ulpscope::ptx {

// An operand, or an element of an initialiser.
struct SyntaxTerm {
  enum class Kind : uint8_t {
    name,     // With `value` as an offset.
    integer,  //
    f32,      // 0f3F800000, with `value` as its bits.
    f64,      // 0d3FF0000000000000 or 1.0, likewise.
    address,  // [name + value]. The name may be empty.
    vector,   // {a, b}
    list,     // (a, b)
    pair,     // a|b
    byte_of,  // 0xFF00(name), with `value` as the mask.
  };

  Kind kind = Kind::name;
  bool negated = false;  // !p
  bool generic = false;  // generic(name)
  std::string_view name;
  int64_t value = 0;
  std::vector<SyntaxTerm> items;
};

struct Declaration {
  std::string_view name;
  Space space = Space::registers;
  const Type* type = nullptr;
  // The number of elements. An array with no extent and no initialiser has none.
  int64_t count = 1;
  // >The N of %r<N>, which declares the registers %r0 to %r(N-1).
  int64_t numbered = 0;
  bool is_extern = false;
  // Whether it is .visible or .weak.
  bool is_exported = false;
  // The alignment that .align states, or 0.
  int64_t stated_alignment = 0;
  // A type that the interpreter lacks, such as .texref. The variable is refused where it is used, so that the module's
  // other kernels can run.
  std::string_view unsupported;
  // The initial values, each with the index of its element.
  std::vector<std::pair<int64_t, SyntaxTerm>> initial;
  int line = 0;

  int64_t bytes() const { return count * type->bytes(); }
  int64_t alignment() const { return std::max<int64_t>({stated_alignment, type->bytes(), 1}); }
};

// A line of the program that the PTX was compiled from. Line 0 is none.
struct SourceLine {
  int file = 0;
  int line = 0;

  bool operator==(const SourceLine&) const = default;
};

struct Statement {
  std::string opcode;
  std::optional<SyntaxTerm> guard;
  std::vector<SyntaxTerm> operands;
  int scope = 0;
  int line = 0;
  SourceLine source;
  // Where the function that holds `source` was inlined, at the outermost level.
  SourceLine inlined_at;
};

// What a pair of braces declares.
struct LexicalScope {
  int parent = -1;
  std::map<std::string_view, Declaration> declarations;
  std::map<std::string_view, Declaration> numbered;
  // The index of the statement that follows each label.
  std::map<std::string_view, size_t> labels;
  std::map<std::string_view, std::vector<SyntaxTerm>> branch_targets;
};

struct Function {
  std::string_view name;
  bool is_entry = false;
  bool is_defined = false;
  bool is_exported = false;
  int line = 0;
  // The names of the parameters and results, which are declared in the first scope.
  std::vector<std::string_view> parameters;
  std::vector<std::string_view> results;
  // The block extents that .maxntid and .reqntid state.
  std::optional<std::array<int64_t, 3>> largest_block;
  std::optional<std::array<int64_t, 3>> required_block;
  // The cluster extents that .reqnctapercluster states, and whether a launch counts its grid in clusters.
  std::optional<std::array<int64_t, 3>> required_cluster;
  bool counts_clusters = false;
  // A directive that this function cannot be run with.
  std::string_view unsupported;
  std::vector<LexicalScope> scopes;
  std::vector<Statement> statements;
};

struct Module {
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  // What messages call the module.
  std::string name;
  // Whether it was compiled for this run alone, so that its own lines mean nothing to the user.
  bool is_transient = false;
  std::string text;
  // The target architecture, such as 80 for sm_80.
  int target = 0;
  // Whether it is compiled with -G.
  bool is_debug = false;
  std::vector<Declaration> variables;
  std::vector<Function> functions;
  std::map<std::string_view, size_t> variable_index;
  std::map<std::string_view, size_t> function_index;
  std::map<int, std::string_view> source_files;

  // Returns the name of a line's source file, without its folder.
  std::string_view file_of(SourceLine source) const;
  // Returns a statement's location for messages, such as "softmax.ptx:41 (softmax.cu:12)".
  std::string place_of(const Statement& statement) const;
};

inline std::string_view without_folder(std::string_view path) { return path.substr(path.find_last_of("/\\") + 1); }

// A C++ name without its parameter list, or `name` itself if it is not mangled.
std::string demangled(std::string_view name);
// A demangled name, without its template arguments if those would fill a line.
std::string short_name(std::string_view name);

}  // namespace ulpscope::ptx
