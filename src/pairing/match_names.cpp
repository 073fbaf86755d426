#include <algorithm>
#include <cctype>
#include <map>
#include <unordered_map>

#include "base/error.h"
#include "pairing/matching.h"

namespace ulpscope {
namespace {

// Maps each key to the indices of the candidates that have it, in order.
using NameIndex = std::unordered_map<std::string, std::vector<size_t>>;
using Keys = std::vector<std::string>;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return static_cast<unsigned char>(c) >= 0x80 || std::isalpha(c) != 0; }

// Returns the name in lower case, without separators or leading zeros. Further forms each drop one more leading word,
// up to the first number. "Model.layers_01.q" gives "modellayers1.q", "layers1.q" and "1.q".
Keys plain_forms(std::string_view name) {
  constexpr size_t kMaxForms = 8;
  std::string plain;
  std::vector<size_t> starts;
  bool past_number = false;
  for (size_t i = 0; i < name.size();) {
    const bool number = is_digit(name[i]);
    if (!number && !is_letter(name[i])) {
      ++i;
      continue;
    }
    // What is left of "mul_1" without its first word only counts operators.
    const bool is_counter = number && !starts.empty() && name[i - 1] == '_' &&
                            std::all_of(name.begin() + static_cast<ptrdiff_t>(i), name.end(), is_digit);
    if (!past_number && !is_counter && starts.size() < kMaxForms) starts.push_back(plain.size());
    while (name[i] == '0' && i + 1 < name.size() && is_digit(name[i + 1])) ++i;
    for (; i < name.size() && (number ? is_digit(name[i]) : is_letter(name[i])); ++i) {
      plain += static_cast<char>(std::tolower(static_cast<unsigned char>(name[i])));
    }
    if (number) plain += '.';
    past_number = past_number || number;
  }
  Keys forms;
  for (const size_t start : starts) forms.push_back(plain.substr(start));
  return forms;
}

Keys as_written(std::string_view name) { return {std::string(name)}; }

Keys whole_form(std::string_view name) {
  Keys forms = plain_forms(name);
  forms.resize(std::min<size_t>(forms.size(), 1));
  return forms;
}

// Returns the form that starts at the first number, which "blk.3.attn" and "layers.3.attn" share.
Keys form_from_first_number(std::string_view name) {
  const Keys forms = plain_forms(name);
  const bool has_words_after = !forms.empty() && is_digit(forms.back()[0]) && is_letter(forms.back().back());
  return has_words_after ? Keys{forms.back()} : Keys{};
}

using KeyMaker = Keys (*)(std::string_view);

enum class Names : uint8_t { name, name_and_aliases, label, label_and_aliases };

void add_keys(NameIndex& index, const Candidate& candidate, size_t number, KeyMaker keys_of, Names names) {
  const bool with_aliases = names == Names::name_and_aliases || names == Names::label_and_aliases;
  const std::string_view own = names >= Names::label ? candidate.label() : candidate.name;
  for (size_t name = 0; name <= (with_aliases ? candidate.aliases.size() : 0); ++name) {
    for (const std::string& key : keys_of(name == 0 ? own : candidate.aliases[name - 1])) {
      std::vector<size_t>& holders = index[key];
      if (holders.empty() || holders.back() != number) holders.push_back(number);
    }
  }
}

NameIndex index_free_references(const Matching& matching, KeyMaker keys_of, Names names) {
  NameIndex index;
  for (size_t i = 0; i < matching.reference.candidates.size(); ++i) {
    if (matching.reference_is_free(i)) add_keys(index, matching.reference.candidates[i], i, keys_of, names);
  }
  return index;
}

// Pairs a port tensor with the first free reference under `key`.
bool take_first(Matching& matching, const NameIndex& references, const std::string& key, size_t port, PairedBy by) {
  const auto found = references.find(key);
  if (found == references.end() || !matching.port_is_free(port)) return false;
  for (const size_t reference : found->second) {
    if (!matching.reference_is_free(reference)) continue;
    matching.add({reference, port, by});
    return true;
  }
  return false;
}

// An exporter may name a value after its operation, so that "embedding" is both the name of one value and the module of
// another. If most of the port's other names are modules, such a name is taken to mean the module.
void match_aliases_first(Matching& matching) {
  const NameIndex names = index_free_references(matching, as_written, Names::name);
  NameIndex aliases;
  for (size_t i = 0; i < matching.reference.candidates.size(); ++i) {
    for (const std::string& alias : matching.reference.candidates[i].aliases) aliases[alias].push_back(i);
  }
  int64_t lead = 0;
  for (const Candidate& port : matching.port.candidates) {
    lead += (aliases.contains(port.name) ? 1 : 0) - (names.contains(port.name) ? 1 : 0);
  }
  for (size_t i = 0; lead > 0 && i < matching.port.candidates.size(); ++i) {
    const auto named = names.find(matching.port.candidates[i].name);
    if (named == names.end() || matching.reference.candidates[named->second.front()].is_output) continue;
    take_first(matching, aliases, named->first, i, PairedBy::name);
  }
}

// Pairs the names that share a key, where that leaves no choice: each side has one name for it, used equally often.
void match_unique_keys(Matching& matching, KeyMaker reference_keys, KeyMaker port_keys) {
  const auto is_one_name = [](const Side& side, const std::vector<size_t>& holders) {
    return side.candidates[holders.front()].label() == side.candidates[holders.back()].label();
  };
  const NameIndex references = index_free_references(matching, reference_keys, Names::label_and_aliases);
  NameIndex ports;
  for (size_t i = 0; i < matching.port.candidates.size(); ++i) {
    if (matching.port_is_free(i)) add_keys(ports, matching.port.candidates[i], i, port_keys, Names::label);
  }
  for (size_t i = 0; i < matching.port.candidates.size(); ++i) {
    if (!matching.port_is_free(i)) continue;
    for (const std::string& key : port_keys(matching.port.candidates[i].label())) {
      const auto found = references.find(key);
      if (found == references.end()) continue;
      const std::vector<size_t>& rivals = ports[key];
      if (rivals.size() == found->second.size() && is_one_name(matching.port, rivals) &&
          is_one_name(matching.reference, found->second)) {
        take_first(matching, references, key, i, PairedBy::similar_name);
      }
      break;
    }
  }
}

// Maps the template of a port name to the template of the reference names that most of its pairs have, with the same
// numbers.
using Renamings = std::unordered_map<std::string, std::string>;

Renamings usual_renamings(const Matching& matching) {
  struct Votes {
    size_t pairs = 0;
    std::map<std::string, size_t> by_template;
  };
  std::unordered_map<std::string, Votes> polls;
  for (const Pair& pair : matching.pairs()) {
    const std::string_view port = matching.port.candidates[pair.port].label();
    const Candidate& reference = matching.reference.candidates[pair.reference];
    Votes& votes = polls[name_template(port)];
    ++votes.pairs;
    const auto vote = [&](std::string_view name) {
      if (numbers_of(name) == numbers_of(port)) ++votes.by_template[name_template(name)];
    };
    vote(reference.label());
    std::ranges::for_each(reference.aliases, vote);
  }
  Renamings renamings;
  for (const auto& [port, votes] : polls) {
    const auto winner = std::ranges::max_element(votes.by_template, {}, [](const auto& entry) { return entry.second; });
    if (winner != votes.by_template.end() && 2 * winner->second > votes.pairs) renamings[port] = winner->first;
  }
  return renamings;
}

Keys template_and_numbers(std::string_view name) { return {name_template(name) + ' ' + numbers_of(name)}; }

// If blk.0.ffn paired with layers.0.mlp, then blk.1.ffn pairs with layers.1.mlp. That holds even if it resembles
// another tensor more: a layer that skips its last step equals the value before that step.
void match_like_other_layers(Matching& matching, const Renamings& renamings) {
  const auto expected_key = [&](size_t port) {
    const std::string_view label = matching.port.candidates[port].label();
    const auto found = renamings.find(name_template(label));
    return found == renamings.end() ? std::string() : found->second + ' ' + numbers_of(label);
  };
  NameIndex all_references;
  for (size_t i = 0; i < matching.reference.candidates.size(); ++i) {
    add_keys(all_references, matching.reference.candidates[i], i, template_and_numbers, Names::label_and_aliases);
  }
  matching.remove_if([&](const Pair& pair) {
    const auto found = all_references.find(expected_key(pair.port));
    if (pair.by != PairedBy::content || found == all_references.end()) return false;
    // A model's output may be a copy of its last layer, which then needs no partner of its own.
    const std::vector<Candidate>& references = matching.reference.candidates;
    if (references[pair.reference].needs_partner && !references[found->second.front()].needs_partner) return false;
    return std::ranges::count(found->second, pair.reference) == 0;
  });
  for (size_t i = 0; i < matching.port.candidates.size(); ++i) {
    take_first(matching, all_references, expected_key(i), i, PairedBy::similar_name);
  }
}

// Between two pairs, or between a pair and an end, equally many tensors of equal sizes pair in order. This is done only
// next to a pair that was made by content, because where the two sides share names, another name means another tensor.
void match_by_position(Matching& matching) {
  if (!matching.reference.ordered || !matching.port.ordered || matching.pairs().empty()) return;
  const size_t references = matching.reference.candidates.size();
  std::vector<size_t> partners(references + 1, matching.port.candidates.size());
  std::vector<char> beside_content(references + 1);
  for (const Pair& pair : matching.pairs()) {
    partners[pair.reference] = pair.port;
    if (pair.by == PairedBy::content) beside_content[pair.reference] = beside_content[pair.reference + 1] = 1;
  }
  size_t first_reference = 0;
  size_t first_port = 0;
  for (size_t end = 0; end <= references; ++end) {
    if (end < references && matching.reference_is_free(end)) continue;
    const size_t gap = end - first_reference;
    bool fits = partners[end] == first_port + gap && (beside_content[first_reference] | beside_content[end]) != 0;
    for (size_t i = 0; fits && i < gap; ++i) {
      const int64_t size = matching.port_sizes[first_port + i];
      fits =
          matching.port_is_free(first_port + i) && size >= 0 && size == matching.reference_sizes[first_reference + i];
      // Names that differ in nothing but their numbers are different layers.
      fits = fits && name_template(matching.port.candidates[first_port + i].label()) !=
                         name_template(matching.reference.candidates[first_reference + i].label());
    }
    for (size_t i = 0; fits && i < gap; ++i) matching.add({first_reference + i, first_port + i, PairedBy::position});
    first_reference = end + 1;
    first_port = partners[end] + 1;
  }
}

}  // namespace

std::string name_template(std::string_view name, char letter) {
  std::string result;
  for (size_t i = 0; i < name.size(); ++i) {
    if (!is_digit(name[i])) {
      result += name[i];
    } else if (i == 0 || !is_digit(name[i - 1])) {
      result += letter;
    }
  }
  return result;
}

std::string numbers_of(std::string_view name) {
  std::string numbers;
  for (size_t i = 0; i < name.size(); ++i) {
    if (!is_digit(name[i])) continue;
    const bool is_last = i + 1 == name.size() || !is_digit(name[i + 1]);
    if (name[i] != '0' || is_last || (!numbers.empty() && numbers.back() != '.')) numbers += name[i];
    if (is_last) numbers += '.';
  }
  return numbers;
}

std::vector<std::string> match_by_map(Matching& matching, NameMap& map) {
  if (map.empty()) return {};
  const NameIndex names = index_free_references(matching, as_written, Names::name);
  const NameIndex aliases = index_free_references(matching, as_written, Names::name_and_aliases);
  const auto apply = [&](const MapLine& line) {
    bool used = false;
    for (size_t i = 0; i < matching.port.candidates.size(); ++i) {
      const auto name = matching.port_is_free(i) ? line.translate(matching.port.candidates[i].name) : std::nullopt;
      if (!name || !take_first(matching, names.contains(*name) ? names : aliases, *name, i, PairedBy::map)) continue;
      used = true;
      // A line without a star pairs once, so that a name that repeats can go to several stages.
      if (line.port.size() == 1) break;
    }
    return used;
  };
  std::vector<std::string> remarks;
  for (MapLine& line : map) {
    const bool forwards = apply(line);
    const bool reversed = !forwards && apply({line.number, line.reference, line.port});
    line.has_paired |= forwards || reversed;
    if (line.has_paired && !reversed) continue;
    remarks.push_back(fmt::format("line {} of the map {}", line.number,
                                  reversed ? "has the reference's name first, and was read so" : "paired nothing"));
  }
  return remarks;
}

void match_equal_names(Matching& matching) {
  match_aliases_first(matching);
  for (const Names names : {Names::name, Names::name_and_aliases}) {
    const NameIndex references = index_free_references(matching, as_written, names);
    for (size_t i = 0; i < matching.port.candidates.size(); ++i) {
      const Candidate& candidate = matching.port.candidates[i];
      take_first(matching, references, candidate.name, i, PairedBy::name);
      if (names == Names::name) continue;
      for (const std::string& alias : candidate.aliases) take_first(matching, references, alias, i, PairedBy::name);
    }
  }
}

void match_similar_names(Matching& matching) {
  match_unique_keys(matching, whole_form, whole_form);
  match_unique_keys(matching, plain_forms, whole_form);
  match_unique_keys(matching, whole_form, plain_forms);
}

void match_by_analogy(Matching& matching) {
  match_like_other_layers(matching, usual_renamings(matching));
  match_unique_keys(matching, form_from_first_number, form_from_first_number);
  match_by_position(matching);
}

}  // namespace ulpscope
