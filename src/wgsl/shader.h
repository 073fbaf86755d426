#pragma once

// The declarations of a WGSL module. WebGPU tells a host nothing about a shader, and a launch needs its bindings. Only
// source that WebGPU has accepted is looked at, so nothing here finds errors.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wgsl/tokens.h"

namespace ulpscope::wgsl {

// A variable, a constant, an alias, a struct, a member or a function.
struct Declaration {
  // "var", "const", "override", "alias", "struct" or "fn". Empty for a member.
  std::string_view keyword;
  std::string_view name;
  int line = 0;
  // The arguments of each attribute, by the attribute's name.
  std::map<std::string_view, Tokens> attributes;
  // A variable has a space and an access, as in var<storage, read_write>. They are empty where they are left out.
  std::string_view space;
  std::string_view access;
  // The declared type, or a function's parameters.
  Tokens type;
  // An initial value, what an alias stands for, or a function's body.
  Tokens value;
  std::vector<Declaration> members;

  bool is_resource() const { return attributes.contains("binding"); }
};

std::vector<Declaration> parameters_of(const Declaration& function);

// A token in a function that names something at module scope.
struct Mention {
  const Token* token = nullptr;
  const Declaration* declaration = nullptr;
};

class Shader {
 public:
  explicit Shader(std::string source);
  Shader(const Shader&) = delete;
  Shader& operator=(const Shader&) = delete;

  std::string_view source() const { return source_; }
  Tokens tokens() const { return tokens_; }
  // Returns the tokens from `token` to the end of the source.
  Tokens tokens_from(const Token* token) const { return {token, tokens_.data() + tokens_.size()}; }
  const std::vector<Declaration>& declarations() const { return declarations_; }
  // Returns null if nothing at module scope has that name.
  const Declaration* find(std::string_view name) const;

  // Returns the mentions in a function and in all that it calls. A local name hides the module's.
  std::vector<Mention> mentions_from(const Declaration& function) const;

 private:
  void add_mentions(const Declaration& function, std::vector<Mention>& mentions) const;

  std::string source_;
  std::vector<Token> tokens_;
  std::vector<Declaration> declarations_;
  std::map<std::string_view, size_t> index_;
};

}  // namespace ulpscope::wgsl
