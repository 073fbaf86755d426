#include "wgsl/shader.h"

#include <algorithm>
#include <set>
#include <utility>

namespace ulpscope::wgsl {
namespace {

Declaration take_attributes(Cursor& cursor) {
  Declaration declaration;
  while (cursor.take_if("@")) {
    Tokens& arguments = declaration.attributes[cursor.take().text];
    if (cursor.peek().is("(")) arguments = cursor.take_bracketed();
  }
  return declaration;
}

void take_name(Cursor& cursor, Declaration& declaration) {
  declaration.line = cursor.peek().line;
  declaration.name = cursor.take().text;
}

// A type's own commas lie between < and >, so a member ends only at a comma that the next member's start follows.
std::vector<Declaration> read_members(Cursor cursor) {
  std::vector<Declaration> members;
  while (!cursor.is_done()) {
    Declaration& member = members.emplace_back(take_attributes(cursor));
    take_name(cursor, member);
    cursor.take();
    const Tokens start = cursor.rest();
    do {
      cursor.take_until(",");
      member.type = start.first(start.size() - cursor.rest().size());
      cursor.take();
    } while (!cursor.is_done() && !cursor.peek().is("@") && !cursor.peek(1).is(":"));
  }
  return members;
}

void read_value_declaration(Cursor cursor, Declaration& declaration) {
  if (cursor.take_if("<")) {
    Cursor list(cursor.take_until(">"));
    cursor.take();
    declaration.space = list.take().text;
    declaration.access = list.peek(1).text;
  }
  take_name(cursor, declaration);
  if (cursor.take_if(":")) declaration.type = cursor.take_until("=");
  cursor.take();
  declaration.value = cursor.rest();
}

// The result has an empty name for a directive or an assertion.
Declaration take_declaration(Cursor& cursor) {
  Declaration declaration = take_attributes(cursor);
  if (cursor.take_if(";")) return declaration;
  const std::string_view keyword = declaration.keyword = cursor.take().text;
  if (keyword == "struct") {
    take_name(cursor, declaration);
    declaration.members = read_members(Cursor(cursor.take_bracketed()));
  } else if (keyword == "fn") {
    take_name(cursor, declaration);
    declaration.type = cursor.take_bracketed();
    cursor.take_until("{");
    declaration.value = cursor.take_bracketed();
  } else if (const Tokens statement = cursor.take_until(";");
             keyword == "var" || keyword == "const" || keyword == "override" || keyword == "alias") {
    read_value_declaration(Cursor(statement), declaration);
  }
  return declaration;
}

// The names that a function has declared so far, block by block.
class Scopes {
 public:
  explicit Scopes(Tokens parameters) : blocks_(1) {
    for (size_t i = 1; i < parameters.size(); ++i) {
      if (parameters[i].is(":")) blocks_[0].names.insert(parameters[i - 1].text);
    }
  }

  // Takes one token, or the head of a declaration. Returns the token if it may name something outside the function.
  const Token* advance(Cursor& cursor) {
    const Token& token = cursor.take();
    if (token.is("let") || token.is("var") || token.is("const")) {
      if (cursor.take_if("<")) {
        cursor.take_until(">");
        cursor.take();
      }
      // The name comes into scope only after its own initial value.
      declared_ = cursor.take().text;
    } else if (token.is(";")) {
      blocks_.back().names.insert(std::exchange(declared_, {}));
    } else if (token.is("{") || token.is("for")) {
      blocks_.push_back({.is_loop_header = token.is("for")});
    } else if (token.is("}")) {
      blocks_.pop_back();
      if (blocks_.back().is_loop_header) blocks_.pop_back();
    } else if (token.is(".")) {
      cursor.take();
    } else if (token.is_name()) {
      const auto hides = [&](const LexicalBlock& block) { return block.names.contains(token.text); };
      return std::ranges::any_of(blocks_, hides) ? nullptr : &token;
    }
    return nullptr;
  }

 private:
  struct LexicalBlock {
    std::set<std::string_view> names;
    bool is_loop_header = false;
  };

  std::vector<LexicalBlock> blocks_;
  std::string_view declared_;
};

}  // namespace

std::vector<Declaration> parameters_of(const Declaration& function) { return read_members(Cursor(function.type)); }

Shader::Shader(std::string source) : source_(std::move(source)), tokens_(split_into_tokens(source_)) {
  for (Cursor cursor(tokens_); !cursor.is_done();) {
    Declaration declaration = take_declaration(cursor);
    if (declaration.name.empty()) continue;
    index_[declaration.name] = declarations_.size();
    declarations_.push_back(std::move(declaration));
  }
}

const Declaration* Shader::find(std::string_view name) const {
  const auto found = index_.find(name);
  return found == index_.end() ? nullptr : &declarations_[found->second];
}

void Shader::add_mentions(const Declaration& function, std::vector<Mention>& mentions) const {
  Scopes scopes(function.type);
  for (Cursor cursor(function.value); !cursor.is_done();) {
    const Token* token = scopes.advance(cursor);
    const Declaration* named = token == nullptr ? nullptr : find(token->text);
    if (named != nullptr) mentions.push_back({token, named});
  }
}

std::vector<Mention> Shader::mentions_from(const Declaration& function) const {
  std::vector<Mention> mentions;
  add_mentions(function, mentions);
  std::set<const Declaration*> visited;
  for (size_t i = 0; i < mentions.size(); ++i) {
    const Declaration* named = mentions[i].declaration;
    if (named->keyword == "fn" && visited.insert(named).second) add_mentions(*named, mentions);
  }
  return mentions;
}

}  // namespace ulpscope::wgsl
