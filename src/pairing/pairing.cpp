#include "pairing/pairing.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "measure/reconcile.h"
#include "pairing/matching.h"
#include "pairing/usual_order.h"

namespace ulpscope {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";

bool matches(const std::string& glob, const Candidate& candidate) {
  return glob_matches(glob, candidate.name) ||
         std::ranges::any_of(candidate.aliases, [&](const std::string& alias) { return glob_matches(glob, alias); });
}

// Whether --only and --ignore keep a pair. For a tensor with no partner, pass it twice.
bool is_selected(const PairingOptions& options, const Candidate& reference, const Candidate& port) {
  const auto matches_either = [&](const std::string& glob) { return matches(glob, reference) || matches(glob, port); };
  return (options.only.empty() || std::ranges::any_of(options.only, matches_either)) &&
         std::ranges::none_of(options.ignore, matches_either);
}

Unpaired list_unpaired(const Matching& matching, const PairingOptions& options) {
  const auto list = [&](const Side& side, bool (Matching::*is_free)(size_t) const) {
    std::vector<std::string> names;
    for (size_t i = 0; i < side.candidates.size(); ++i) {
      const Candidate& candidate = side.candidates[i];
      if ((matching.*is_free)(i) && candidate.needs_partner && is_selected(options, candidate, candidate)) {
        names.push_back(candidate.name);
      }
    }
    return names;
  };
  return {list(matching.reference, &Matching::reference_is_free), list(matching.port, &Matching::port_is_free),
          options.allow_missing};
}

std::map<std::string_view, std::string> labels_of(const Side& side) {
  std::map<std::string_view, std::string> texts;
  for (const Skipped& part : side.skipped) {
    if (part.is_label()) texts[part.name] += part.text + '\n';
  }
  return texts;
}

// Numbers that were not read, and labels that say something else on the other side, could hide a difference.
void add_skipped(const Matching& matching, const PairingOptions& options, Pairing& pairing) {
  const auto is_kept = [&](std::string_view name) {
    const Candidate candidate{.name = std::string(name)};
    return is_selected(options, candidate, candidate);
  };
  const auto add_unread = [&](const Side& side, std::vector<std::string>& names) {
    for (const Skipped& part : side.skipped) {
      if (!part.is_label() && is_kept(part.name)) names.push_back(part.name);
    }
  };
  add_unread(matching.reference, pairing.unpaired.reference);
  add_unread(matching.port, pairing.unpaired.port);

  constexpr size_t kShownBytes = 60;
  constexpr int kShownLabels = 4;
  int unequal = 0;
  const auto port_labels = labels_of(matching.port);
  for (const auto& [name, text] : labels_of(matching.reference)) {
    const auto other = port_labels.find(name);
    if (other == port_labels.end() || other->second == text || !is_kept(name)) continue;
    pairing.unpaired.reference.emplace_back(name);
    pairing.unpaired.port.emplace_back(name);
    const auto shown = [&](const std::string& all) {
      return quote(all.substr(0, std::min(all.size() - 1, kShownBytes)));
    };
    if (++unequal > kShownLabels) continue;
    pairing.guesses.push_back(fmt::format("{} may matter: it is {} in the reference, and {} in the port", quote(name),
                                          shown(text), shown(other->second)));
  }
}

// Values cost a run of the model, so they are asked for only if they could pair something that matters.
bool needs_values(const Matching& matching, const PairingOptions& options) {
  const size_t paired = matching.pairs().size();
  if (paired == matching.reference.candidates.size() || paired == matching.port.candidates.size()) return false;
  const Unpaired unpaired = list_unpaired(matching, options);
  return !unpaired.port.empty() || !unpaired.reference.empty() || !options.only.empty();
}

// One output and one tensor that needs a partner pair whatever their names, as do two single tensors.
void match_single_outputs(Matching& matching) {
  const auto single_output = [](const Side& side) -> std::optional<size_t> {
    const auto counts = [&](const Candidate& candidate) {
      return candidate.needs_partner && (!candidate.is_plain_number || side.candidates.size() == 1);
    };
    if (std::ranges::count_if(side.candidates, counts) != 1) return std::nullopt;
    const auto found = std::ranges::find_if(side.candidates, counts);
    return found - side.candidates.begin();
  };
  const auto reference = single_output(matching.reference);
  const auto port = single_output(matching.port);
  if (reference && port && matching.reference_is_free(*reference) && matching.port_is_free(*port)) {
    matching.add({*reference, *port, PairedBy::position});
  }
}

std::string some_names(const Side& side) {
  constexpr size_t kShown = 4;
  std::vector<std::string> names;
  for (const Candidate& candidate : side.candidates) {
    if (names.size() < kShown) names.push_back(quote(candidate.name));
  }
  if (side.candidates.size() > kShown) names.push_back(fmt::format("and {} more", side.candidates.size() - kShown));
  return names.empty() ? "no tensors" : join(names, ", ");
}

// Whether the names are "0_embed", "1_norm" and so on, where the numbers cannot be those of layers.
bool names_are_counted(const std::vector<Candidate>& candidates) {
  std::string_view last_counter;
  bool labels_vary = false;
  std::string_view last_label;
  for (const Candidate& candidate : candidates) {
    const std::string_view name = candidate.name;
    const size_t digits = name.find_first_not_of(kDecimalDigits);
    if (digits == 0 || digits >= name.size() - 1 || (name[digits] != '_' && name[digits] != '-')) return false;
    if (!natural_less(last_counter, name.substr(0, digits))) return false;
    labels_vary = labels_vary || (!last_label.empty() && last_label != name.substr(digits));
    last_counter = name.substr(0, digits);
    last_label = name.substr(digits);
  }
  return labels_vary;
}

void mark_counters(std::vector<Candidate>& candidates) {
  const bool are_counted = names_are_counted(candidates);
  for (Candidate& candidate : candidates) {
    const size_t digits = candidate.name.find_first_not_of(kDecimalDigits);
    const bool is_padded = digits >= 2 && digits < candidate.name.size() && candidate.name[0] == '0';
    if (are_counted || is_padded) candidate.counter_length = digits + (are_counted ? 1 : 0);
  }
}

std::vector<Pair> in_order_of_execution(const Matching& matching) {
  std::vector<Pair> pairs = matching.pairs();
  std::ranges::sort(pairs, {}, matching.port.ordered && !matching.reference.ordered ? &Pair::port : &Pair::reference);
  if (matching.reference.ordered || matching.port.ordered) return pairs;
  std::vector<std::string_view> names;
  names.reserve(pairs.size());
  for (const Pair& pair : pairs) names.emplace_back(matching.reference.candidates[pair.reference].name);
  std::vector<Pair> sorted;
  for (const size_t index : usual_order(names)) sorted.push_back(pairs[index]);
  return sorted;
}

// Adds one line for each pattern of renaming, so that a guess that is made for every layer is shown once.
void describe_guesses(const Matching& matching, Pairing& pairing) {
  if (matching.reference.candidates.size() == 1 && matching.port.candidates.size() == 1) return;
  std::unordered_map<std::string, size_t> places;
  std::vector<std::pair<std::string, int>> repeats;
  const size_t first = pairing.guesses.size();
  for (const Pair& pair : pairing.pairs) {
    if (pair.by == PairedBy::name || pair.by == PairedBy::map) continue;
    const Candidate& port = matching.port.candidates[pair.port];
    const Candidate& reference = matching.reference.candidates[pair.reference];
    // M marks numbers that are not the port's, as when one side counts its layers from 1.
    const bool renumbers = numbers_of(port.label()) != numbers_of(reference.label());
    const auto [place, is_new] = places.emplace(
        pairing_text(name_template(port.label()), name_template(reference.label(), renumbers ? 'M' : 'N'), pair.by),
        repeats.size());
    if (is_new) {
      pairing.guesses.push_back(pairing_text(port.name, reference.name, pair.by));
      repeats.emplace_back(place->first, 0);
    }
    ++repeats[place->second].second;
  }
  for (size_t i = 0; i < repeats.size(); ++i) {
    const auto& [line, count] = repeats[i];
    if (count > 1) pairing.guesses[first + i] = fmt::format("{} ({} stages)", line, count);
  }
}

}  // namespace

Side side_of(const Trace& trace) {
  Side side{.ordered = trace.ordered, .skipped = trace.skipped};
  for (const NamedTensor& entry : trace.entries)
    side.candidates.push_back({.name = entry.name, .is_plain_number = entry.is_plain_number});
  mark_counters(side.candidates);
  if (!trace.entries.empty() && (trace.ordered || trace.lone_tensor() != nullptr)) {
    const auto last =
        std::find_if_not(side.candidates.rbegin(), side.candidates.rend(), std::mem_fn(&Candidate::is_plain_number));
    (last == side.candidates.rend() ? side.candidates.back() : *last).is_output = true;
  }
  side.produce_values = [&trace](ValueSink sink) {
    for (size_t i = 0; i < trace.entries.size(); ++i) {
      for (const Tensor& reading : possible_readings(trace.entries[i])) sink(i, reading);
    }
  };
  return side;
}

Candidate candidate_of(const StageInfo& stage) {
  const bool is_output = stage.kind == StageKind::output;
  return {.name = stage.name, .aliases = stage.aliases, .is_output = is_output, .needs_partner = is_output};
}

std::string pairing_text(std::string_view port, std::string_view reference, PairedBy by) {
  return fmt::format("paired {} -> {} by {}", port, reference,
                     by == PairedBy::content    ? "content"
                     : by == PairedBy::position ? "position"
                                                : "similar name");
}

void require_matching_globs(const Matching& matching, const PairingOptions& options) {
  for (const std::string& glob : options.only) {
    const auto has_match = [&](const Side& side) {
      return std::ranges::any_of(side.candidates, [&](const Candidate& candidate) { return matches(glob, candidate); });
    };
    if (has_match(matching.reference) || has_match(matching.port)) continue;
    fail("--only {} matches no name. The reference has {}.", quote(glob), some_names(matching.reference));
  }
}

Pairing selected_pairs(const Matching& matching, const PairingOptions& options) {
  const Side& reference = matching.reference;
  const Side& port = matching.port;
  if (matching.pairs().empty()) {
    fail("nothing pairs: the reference has {}, and the port has {}. Pair them with --map, or pick one as FILE:NAME.",
         some_names(reference), some_names(port));
  }
  Pairing pairing;
  for (Pair& pair : in_order_of_execution(matching)) {
    if (!is_selected(options, reference.candidates[pair.reference], port.candidates[pair.port])) continue;
    const auto rival = matching.rivals.find(pair.port);
    if (rival != matching.rivals.end() && matching.reference_is_free(rival->second))
      pair.rival = reference.candidates[rival->second].name;
    pairing.pairs.push_back(pair);
  }
  require(!pairing.pairs.empty(), "--only and --ignore leave no pair to compare.");
  pairing.unpaired = list_unpaired(matching, options);
  return pairing;
}

Pairing pair_up(const Side& reference, const Side& port, const PairingOptions& options) {
  Matching matching(reference, port);
  require_matching_globs(matching, options);
  NameMap map = options.map;
  std::vector<std::string> guesses = match_by_map(matching, map);
  match_ggml_names(matching);
  match_equal_names(matching);
  match_similar_names(matching);
  const auto is_of_plain_numbers = [&](const Pair& pair) { return port.candidates[pair.port].is_plain_number; };
  if (std::ranges::all_of(matching.pairs(), is_of_plain_numbers)) match_single_outputs(matching);
  if (needs_values(matching, options)) {
    match_by_content(matching);
    match_by_analogy(matching);
  }
  Pairing pairing = selected_pairs(matching, options);
  pairing.guesses = std::move(guesses);
  describe_guesses(matching, pairing);
  add_skipped(matching, options, pairing);
  return pairing;
}

std::optional<Pairing> with_better_partners(const Side& reference, const Side& port, const Pairing& pairing,
                                            std::span<const size_t> suspects, const PairingOptions& options) {
  Matching matching(reference, port);
  std::vector<Pair> doubted;
  for (const Pair& pair : pairing.pairs) {
    if (pair.by == PairedBy::part) return std::nullopt;
    std::ranges::count(suspects, pair.port) > 0 ? doubted.push_back(pair) : matching.add(pair);
  }
  match_by_content(matching);
  std::vector<std::string> guesses;
  for (const Pair& old : doubted) {
    const auto now = std::ranges::find(matching.pairs(), old.port, &Pair::port);
    if (matching.port_is_free(old.port)) {
      if (!matching.reference_is_free(old.reference)) return std::nullopt;
      matching.add(old);
    } else if (now->reference == old.reference) {
      *now = old;
    } else {
      guesses.push_back(fmt::format("{} is not the model's {}", port.candidates[old.port].name,
                                    reference.candidates[old.reference].name));
    }
  }
  if (guesses.empty()) return std::nullopt;
  Pairing better = selected_pairs(matching, options);
  better.guesses = {guesses.front() +
                    (guesses.size() > 1 ? fmt::format(", and {} more names mislead", guesses.size() - 1) : "")};
  describe_guesses(matching, better);
  add_skipped(matching, options, better);
  return better;
}

}  // namespace ulpscope
