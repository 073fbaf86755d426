#include "ptx/link/instruction_table.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope::ptx {
namespace {

struct NamedGroup {
  std::string_view name;
  std::string_view alternatives;
};

constexpr auto kNamedGroups = std::to_array<NamedGroup>({
    {"BITS", "b16|b32|b64"},
    {"SIGNED", "s16|s32|s64"},
    {"UNSIGNED", "u16|u32|u64"},
    {"INTEGER", "SIGNED|UNSIGNED"},
    {"WORD", "s32|u32|s64|u64"},
    {"HALF", "f16|f16x2"},
    {"BRAIN", "bf16|bf16x2"},
    {"SCALAR", "BITS|INTEGER|f32|f64"},
    {"STORED", "b8|s8|u8|SCALAR|b128"},
    {"ANY_INTEGER", "s8|u8|INTEGER"},
    {"ANY_FLOAT", "f16|bf16|f32|f64"},
    {"FP8", "e4m3|e5m2"},
    {"SMALL_PAIR", "e4m3x2|e5m2x2|e2m1x2|e2m3x2|e3m2x2"},
    {"ORDER", "eq|ne|lt|le|gt|ge"},
    {"FLOAT_ORDER", "ORDER|equ|neu|ltu|leu|gtu|geu|num|nan"},
    {"INTEGRAL", "rni|rzi|rmi|rpi"},
    {"SPACE", "global|ANY_SHARED"},
    {"PARAM", "param|param::entry|param::func"},
    {"ORDERING", "relaxed|acquire|release|acq_rel"},
    {"TILE", "m16n16k16|m8n32k16|m32n8k16"},
    {"ROUND", "rn|rz|rm|rp"},
    {"SHARED", "shared|shared::cta"},
    {"ANY_SHARED", "SHARED|shared::cluster"},
    {"RANK", "1d|2d|3d|4d|5d"},
    {"TRANSACTION", "mbarrier::complete_tx::bytes"},
    {"REDUCTION", "add|min|max|inc|dec|and|or|xor"},
    {"SCOPE", "cta|cluster|gpu|sys"},
    // Hints to the caches, which change no result.
    {"EVICT", "L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate"},
    {"L2_EVICT", "L2::evict_normal|L2::evict_first|L2::evict_last"},
    {"PREFETCH", "L2::64B|L2::128B|L2::256B"},
});

// The names are in the order of Flag and of Direction.
constexpr auto kFlagNames = std::to_array<std::string_view>(
    {"ftz",     "sat",      "satfinite",       "relu",    "NaN",   "xorsign",  "hi",      "wide",
     "cc",      "shiftamt", "clamp",           "aligned", "trans", "volatile", "relaxed", "acquire",
     "release", "acq_rel",  "shared::cluster", "abs"});
constexpr auto kDirectionNames = std::to_array<std::string_view>({"rn", "rna", "rz", "rm", "rp"});
constexpr auto kIntegralNames = std::to_array<std::string_view>({"rni", "", "rzi", "rmi", "rpi"});

struct ModifierGroup {
  std::vector<std::string_view> alternatives;
  bool is_optional = false;
  bool is_recorded = false;
};

struct OpcodePattern {
  const Row* row;
  std::vector<ModifierGroup> groups;
};

std::optional<size_t> position_in(std::span<const std::string_view> words, std::string_view word) {
  const auto found = std::ranges::find(words, word);
  return found == words.end() ? std::nullopt : std::optional<size_t>(found - words.begin());
}

bool is_form_of(std::string_view modifier, std::string_view alternative) { return glob_matches(alternative, modifier); }

void add_alternatives(std::string_view text, ModifierGroup& group) {
  for (const std::string_view word : split_at(text, '|')) {
    const auto* named = std::ranges::find(kNamedGroups, word, &NamedGroup::name);
    if (named == kNamedGroups.end()) {
      group.alternatives.push_back(word);
    } else {
      add_alternatives(named->alternatives, group);
    }
  }
}

ModifierGroup parse_group(std::string_view text) {
  ModifierGroup group = {.is_optional = text.ends_with('?'), .is_recorded = text.starts_with('<')};
  if (group.is_optional) text.remove_suffix(1);
  add_alternatives(group.is_recorded ? text.substr(1, text.size() - 2) : text, group);
  return group;
}

const std::multimap<std::string_view, OpcodePattern>& patterns_by_name() {
  static const auto patterns = [] {
    std::multimap<std::string_view, OpcodePattern> all;
    for (const auto rows : {integer_rows(), bit_rows(),    float_rows(),     comparison_rows(),  conversion_rows(),
                            move_rows(),    memory_rows(), copy_rows(),      atomic_rows(),      memory_barrier_rows(),
                            control_rows(), call_rows(),   warp_rows(),      matrix_rows(),      fragment_rows(),
                            wmma_rows(),    wgmma_rows(),  bulk_copy_rows(), tensor_copy_rows(), cluster_rows()}) {
      for (const Row& row : rows) {
        const std::vector<std::string_view> words = split_at(row.pattern, ' ');
        OpcodePattern pattern = {&row, {}};
        for (const std::string_view word : std::span(words).subspan(1)) pattern.groups.push_back(parse_group(word));
        for (const std::string_view name : split_at(words[0], '|')) all.emplace(name, pattern);
      }
    }
    return all;
  }();
  return patterns;
}

void read_modifier(std::string_view modifier, Instruction& instruction) {
  if (const auto flag = position_in(kFlagNames, modifier)) instruction.set(static_cast<Flag>(*flag));
  if (const Type* type = find_type(modifier)) {
    *std::ranges::find(instruction.types, nullptr) = type;
  } else if (const auto space = find_space(modifier)) {
    instruction.space = *space;
  } else if (const auto direction = position_in(kDirectionNames, modifier)) {
    instruction.rounding = static_cast<Direction>(*direction);
  } else if (const auto integral = position_in(kIntegralNames, modifier)) {
    instruction.rounding = static_cast<Direction>(*integral);
    instruction.set(Flag::integral);
  } else if (modifier.size() == 2 && (modifier[0] == 'v' || modifier[0] == 'x')) {
    instruction.count = modifier[1] - '0';
  }
}

// Modifiers may come in any order, as ptxas takes them, except that types keep theirs.
std::optional<Instruction> match(const OpcodePattern& pattern, std::vector<std::string_view> modifiers) {
  const Row& row = *pattern.row;
  Instruction instruction = {.flow = row.flow,
                             .execute = row.execute,
                             .compute = row.compute,
                             .on_warpgroup = row.on_warpgroup,
                             .moves_bits = row.moves_bits,
                             .known_sources = row.known_sources};
  size_t recorded = 0;
  for (const ModifierGroup& group : pattern.groups) {
    const auto found = std::ranges::find_first_of(modifiers, group.alternatives, is_form_of);
    const bool is_present = found != modifiers.end();
    if (!is_present && !group.is_optional) return std::nullopt;
    if (group.is_recorded) {
      instruction.choices[recorded++] =
          is_present ? *position_in(group.alternatives, *found) : group.alternatives.size();
    }
    if (!is_present) continue;
    if (find_type(*found) != nullptr && std::find_if(modifiers.begin(), found, find_type) != found) return std::nullopt;
    read_modifier(*found, instruction);
    modifiers.erase(found);
  }
  if (!modifiers.empty()) return std::nullopt;
  if (row.specialise != nullptr) row.specialise(instruction);
  return instruction;
}

}  // namespace

OpcodeForm find_form(std::string_view opcode) {
  std::vector<std::string_view> modifiers = split_at(opcode, '.');
  const std::string_view name = modifiers[0];
  modifiers.erase(modifiers.begin());
  require(std::ranges::count(modifiers, "") == 0, "{} has a dot too many.", opcode);
  const auto [first, last] = patterns_by_name().equal_range(name);
  require(first != last, "the instruction {} is not supported. docs/ptx.md lists those that are.", opcode);
  std::vector<std::string_view> unknown = modifiers;
  for (auto candidate = first; candidate != last; ++candidate) {
    const OpcodePattern& pattern = candidate->second;
    if (auto instruction = match(pattern, modifiers)) return {pattern.row, std::move(*instruction)};
    for (const ModifierGroup& group : pattern.groups) {
      std::erase_if(unknown, [&](std::string_view word) {
        return std::ranges::any_of(group.alternatives, [&](std::string_view one) { return is_form_of(word, one); });
      });
    }
  }
  if (unknown.empty()) fail("{} is not supported: {} does not take this combination of modifiers.", opcode, name);
  fail("{} is not supported, because of .{}. docs/ptx.md lists what is.", opcode, unknown[0]);
}

}  // namespace ulpscope::ptx
