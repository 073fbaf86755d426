#include "ptx/syntax/parser.h"

#include <algorithm>
#include <charconv>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "ptx/syntax/lexer.h"

namespace ulpscope::ptx {
namespace {

constexpr int64_t kMostElements = int64_t{1} << 31;

// These directives change no result, so they are ignored.
constexpr auto kTuningDirectives =
    std::to_array<std::string_view>({".minnctapersm", ".maxnctapersm", ".maxnreg", ".noreturn", ".maxclusterrank",
                                     ".explicitcluster", ".abi_preserve", ".abi_preserve_control"});

class Parser {
 public:
  explicit Parser(Module& module) : module_(module), lexer_(module.text) {}

  int line() const { return lexer_.line(); }

  void parse() {
    lexer_.take();
    require(lexer_.accept(".version"), "this is not PTX, which starts with .version. `nvcc -ptx` writes it.");
    lexer_.expect(Token::Kind::number, "a version");
    while (lexer_.peek().kind != Token::Kind::end) module_directive();
  }

 private:
  std::string_view word(std::string_view what) { return lexer_.expect(Token::Kind::word, what); }
  int small_integer() { return static_cast<int>(lexer_.integer()); }

  std::optional<Space> next_space() const {
    const Token& token = lexer_.peek();
    return token.kind == Token::Kind::directive ? find_space(token.text.substr(1)) : std::nullopt;
  }

  void skip_past(std::string_view closer) {
    while (!lexer_.accept(closer)) {
      if (lexer_.peek().kind == Token::Kind::end) lexer_.unexpected(quote(closer));
      lexer_.take();
    }
  }

  void module_directive() {
    if (lexer_.accept(".target")) return target();
    if (lexer_.accept(".address_size")) return require(lexer_.integer() == 64, "only .address_size 64 is supported.");
    if (lexer_.accept(".file")) return source_file();
    if (lexer_.accept(".alias")) return alias();
    if (lexer_.accept(".section")) return skip_past("}");
    if (lexer_.accept(".pragma")) return skip_past(";");
    const bool is_extern = lexer_.accept(".extern");
    const bool is_exported =
        !is_extern && (lexer_.accept(".visible") || lexer_.accept(".weak") || lexer_.accept(".common"));
    if (lexer_.accept(".entry")) return function(true, is_exported);
    if (lexer_.accept(".func")) return function(false, is_exported);
    if (!next_space()) lexer_.unexpected("a kernel, a function or a variable");
    for (Declaration& variable : declarations()) {
      variable.is_extern = is_extern;
      variable.is_exported = is_exported;
      const auto [found, is_new] = module_.variable_index.emplace(variable.name, module_.variables.size());
      if (is_new) module_.variables.emplace_back();
      if (is_new || !is_extern) module_.variables[found->second] = std::move(variable);
    }
  }

  void target() {
    do {
      const std::string_view name = word("a target");
      if (name.starts_with("sm_")) std::from_chars(name.data() + 3, name.data() + name.size(), module_.target);
      require(name.starts_with("sm_") || name.starts_with("texmode_") || name == "debug",
              "the target {} is not supported.", quote(name));
      module_.is_debug = module_.is_debug || name == "debug";
    } while (lexer_.accept(","));
  }

  void alias() {
    const std::string_view name = word("a function");
    lexer_.expect(",");
    const auto found = module_.function_index.find(word("a function"));
    require(found != module_.function_index.end(), "{} is an alias of no function.", name);
    module_.function_index[name] = found->second;
    lexer_.expect(";");
  }

  void source_file() {
    const int index = small_integer();
    const std::string_view path = lexer_.expect(Token::Kind::string, "a file name");
    module_.source_files[index] = path.substr(1, path.size() - 2);
    while (lexer_.accept(",")) lexer_.integer();
  }

  // Reads the part of a declaration that comes before the name: its state space, alignment and type.
  Declaration declaration_head() {
    if (!next_space()) lexer_.unexpected("a state space such as .param");
    Declaration head = {.space = *next_space(), .line = line()};
    lexer_.take();
    while (lexer_.peek().kind == Token::Kind::directive) {
      if (lexer_.accept(".align")) {
        head.stated_alignment = std::clamp<int64_t>(lexer_.integer(), 0, 1 << 20);
      } else if (lexer_.accept(".attribute")) {
        skip_past(")");
      } else if (lexer_.accept(".ptr")) {
        if (next_space()) lexer_.take();
      } else if (head.space != Space::registers && (lexer_.peek().text == ".v2" || lexer_.peek().text == ".v4")) {
        head.count = lexer_.take().text[2] - '0';
      } else {
        const std::string_view name = lexer_.take().text;
        head.type = find_type(name.substr(1));
        if (head.type == nullptr || head.type->bits == 4 || (head.type->bits == 128 && head.space != Space::registers))
          head.unsupported = name;
      }
    }
    if (!head.unsupported.empty()) head.type = &bits_type(8);
    if (head.type == nullptr) lexer_.unexpected("a type");
    return head;
  }

  Declaration declarator(Declaration declaration) {
    declaration.name = word("a name");
    if (lexer_.accept("<")) {
      declaration.numbered = lexer_.integer();
      lexer_.expect(">");
      require(declaration.space == Space::registers, "only registers can be numbered.");
    }
    std::vector<int64_t> extents;
    const int64_t vector_length = declaration.count;
    while (lexer_.accept("[")) {
      extents.push_back(lexer_.peek().text == "]" ? 0 : lexer_.integer());
      lexer_.expect("]");
      require(extents.back() >= 0 && extents.back() <= kMostElements / std::max<int64_t>(declaration.count, 1),
              "{} is too large.", quote(declaration.name));
      require(declaration.space != Space::registers, "registers cannot form an array.");
      declaration.count *= extents.back();
    }
    if (vector_length > 1) extents.push_back(vector_length);
    if (lexer_.accept("=")) initialise(declaration, extents, 0);
    return declaration;
  }

  // Reads the initialiser of the elements from `first` on.
  void initialise(Declaration& declaration, std::span<const int64_t> extents, int64_t first) {
    if (extents.empty()) {
      SyntaxTerm value = lexer_.term();
      if (value.kind == SyntaxTerm::Kind::integer && lexer_.accept("(")) {
        value = {.kind = SyntaxTerm::Kind::byte_of, .value = value.value, .items = {lexer_.term()}};
        lexer_.expect(")");
      }
      declaration.initial.emplace_back(first, std::move(value));
      declaration.count = std::max(declaration.count, first + 1);
      return;
    }
    int64_t stride = 1;
    for (const int64_t extent : extents.subspan(1)) stride = std::min(stride * extent, kMostElements);
    lexer_.expect("{");
    for (int64_t i = 0; !lexer_.accept("}"); ++i) {
      if (i > 0) lexer_.expect(",");
      require((extents[0] == 0 || i < extents[0]) && first + i * stride < kMostElements,
              "{} has too many initial values.", declaration.name);
      initialise(declaration, extents.subspan(1), first + i * stride);
    }
  }

  std::vector<Declaration> declarations() {
    const Declaration head = declaration_head();
    std::vector<Declaration> all;
    do all.push_back(declarator(head));
    while (lexer_.accept(","));
    lexer_.expect(";");
    return all;
  }

  static void declare(LexicalScope& scope, const Declaration& declaration) {
    auto& names = declaration.numbered > 0 ? scope.numbered : scope.declarations;
    require(names.emplace(declaration.name, declaration).second, "{} is declared twice.", declaration.name);
  }

  std::vector<std::string_view> parameters(LexicalScope& scope) {
    std::vector<std::string_view> names;
    if (!lexer_.accept("(")) return names;
    while (!lexer_.accept(")")) {
      if (!names.empty()) lexer_.expect(",");
      const Declaration parameter = declarator(declaration_head());
      require(parameter.numbered == 0, "a parameter cannot be numbered.");
      declare(scope, parameter);
      names.push_back(parameter.name);
    }
    return names;
  }

  void attributes(Function& function) {
    while (lexer_.peek().kind == Token::Kind::directive) {
      const std::string_view name = lexer_.take().text;
      std::array<int64_t, 3> values = {1, 1, 1};
      for (int64_t& value : values) {
        if (lexer_.peek().kind == Token::Kind::number) value = std::clamp(small_integer(), 0, 1 << 20);
        lexer_.accept(",");
      }
      if (name == ".pragma") {
        skip_past(";");
      } else if (name == ".maxntid") {
        function.largest_block = values;
      } else if (name == ".reqntid") {
        function.required_block = values;
      } else if (name == ".reqnctapercluster") {
        function.required_cluster = values;
      } else if (name == ".blocksareclusters") {
        function.counts_clusters = true;
      } else if (std::ranges::count(kTuningDirectives, name) == 0) {
        function.unsupported = name;
      }
    }
  }

  void function(bool is_entry, bool is_exported) {
    Function function = {.is_entry = is_entry, .is_exported = is_exported, .line = line(), .scopes = {LexicalScope()}};
    if (!is_entry) function.results = parameters(function.scopes[0]);
    function.name = word("a name");
    function.parameters = parameters(function.scopes[0]);
    attributes(function);
    function.is_defined = !lexer_.accept(";");
    if (function.is_defined) body(function);
    const auto [found, is_new] = module_.function_index.emplace(function.name, module_.functions.size());
    if (is_new) module_.functions.emplace_back();
    Function& kept = module_.functions[found->second];
    require(!kept.is_defined || !function.is_defined, "{} is defined twice.", function.name);
    if (!kept.is_defined) kept = std::move(function);
  }

  void body(Function& function) {
    lexer_.expect("{");
    source_ = inlined_at_ = {};
    for (int scope = 0; scope >= 0;) {
      if (lexer_.accept("{")) {
        function.scopes.push_back({.parent = scope});
        scope = static_cast<int>(function.scopes.size()) - 1;
      } else if (lexer_.accept("}")) {
        scope = function.scopes[scope].parent;
      } else if (lexer_.accept(".loc")) {
        location();
      } else if (lexer_.accept(".pragma")) {
        skip_past(";");
      } else if (next_space()) {
        for (const Declaration& declaration : declarations()) declare(function.scopes[scope], declaration);
      } else if (!lexer_.accept(";")) {
        statement(function, scope);
      }
    }
  }

  void location() {
    const std::array here = {small_integer(), small_integer(), small_integer()};
    source_ = {here[0], here[1]};
    inlined_at_ = {};
    while (lexer_.accept(",")) {
      if (lexer_.accept("function_name")) {
        lexer_.term();
        continue;
      }
      lexer_.expect("inlined_at");
      const std::array caller = {small_integer(), small_integer(), small_integer()};
      const SourceLine outer = outermost_[caller];
      inlined_at_ = outer.line != 0 ? outer : SourceLine{caller[0], caller[1]};
    }
    outermost_[here] = inlined_at_;
  }

  void label(LexicalScope& scope, std::string_view name, size_t statement) {
    // An indirect call is matched against the functions themselves.
    if (lexer_.accept(".callprototype") || lexer_.accept(".calltargets")) return skip_past(";");
    if (lexer_.accept(".branchtargets")) {
      do scope.branch_targets[name].push_back(lexer_.term());
      while (lexer_.accept(","));
      return lexer_.expect(";");
    }
    require(scope.labels.emplace(name, statement).second, "the label {} is defined twice.", name);
  }

  void statement(Function& function, int scope) {
    Statement statement = {.scope = scope, .line = line(), .source = source_, .inlined_at = inlined_at_};
    if (lexer_.accept("@")) statement.guard = {.negated = lexer_.accept("!"), .name = word("a predicate")};
    const std::string_view first = word("an instruction");
    if (!statement.guard && lexer_.accept(":")) return label(function.scopes[scope], first, function.statements.size());
    statement.opcode = first;
    while (lexer_.peek().kind == Token::Kind::directive) statement.opcode += lexer_.take().text;
    while (!lexer_.accept(";")) {
      if (!statement.operands.empty() && !lexer_.accept(",")) lexer_.unexpected("a comma or a semicolon");
      statement.operands.push_back(lexer_.term(first.starts_with("call")));
    }
    function.statements.push_back(std::move(statement));
  }

  Module& module_;
  Lexer lexer_;
  SourceLine source_;
  SourceLine inlined_at_;
  // Maps a file, line and column to where the latest .loc of that position was inlined.
  std::map<std::array<int, 3>, SourceLine> outermost_;
};

}  // namespace

std::shared_ptr<const Module> parse_module(std::string text, std::string name, bool is_transient) {
  auto module = std::make_shared<Module>();
  module->text = std::move(text);
  module->name = std::move(name);
  module->is_transient = is_transient;
  Parser parser(*module);
  try {
    parser.parse();
  } catch (const Error& error) {
    fail("{}:{}: {}", module->name, parser.line(), error.what());
  }
  return module;
}

}  // namespace ulpscope::ptx
