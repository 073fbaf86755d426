#include <algorithm>

#include "api/layout.h"
#include "api/layout_evidence.h"
#include "base/error.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "cli/layout_commands.h"
#include "layout/description.h"

namespace ulpscope::cli {
namespace {

constexpr int64_t kListedAsText = 8;
constexpr int64_t kListedAsJson = 1000;

void begin_layout_verdict(JsonWriter& json, const Layout& layout, const Shape& shape, bool passed) {
  json.begin_object().member("schema", kJsonSchema).member("verdict", passed ? "identical" : "differs");
  json.member("layout", layout.name).member("shape", shape);
}

void print_proof_json(const Layout& layout, const LayoutProof& proof) {
  const SlotCounts& slots = proof.slots;
  JsonWriter json;
  begin_layout_verdict(json, layout, proof.shape, proof.passed());
  json.member("bijection", slots.is_bijection()).member("coordinates", element_count(proof.shape));
  json.member("collisions", slots.collisions).key("first_collision");
  if (slots.collisions > 0) {
    json.value(std::vector{unravel(slots.first_occupant, proof.shape), unravel(slots.first_intruder, proof.shape)});
  } else {
    json.null();
  }
  json.member("gaps", slots.gaps).member("first_gap", slots.gaps > 0 ? std::optional(slots.first_gap) : std::nullopt);
  json.key("round_trips").begin_array();
  for (const RoundTrip& trip : proof.round_trips) {
    json.begin_object().member("data", trip.data).member("changed", trip.changed).end_object();
  }
  fmt::print("{}\n", json.end_array().end_object().text());
}

void print_proof(const Layout& layout, const LayoutProof& proof) {
  const SlotCounts& slots = proof.slots;
  const int64_t size = element_count(proof.shape);
  fmt::print("{} on {}\n", printable(layout.name), shape_text(proof.shape));
  if (slots.is_bijection())
    fmt::print("  a bijection: each of the {} coordinates has a slot of its own, and no slot is left\n", size);
  if (slots.collisions > 0) {
    fmt::print("  collision: {} and {} share a slot; {} of the {} values would be lost\n",
               shape_text(unravel(slots.first_occupant, proof.shape)),
               shape_text(unravel(slots.first_intruder, proof.shape)), slots.collisions, size);
  }
  if (slots.gaps > 0) fmt::print("  gap: nothing goes to slot {}; {} in all\n", slots.first_gap, slots.gaps);
  for (const RoundTrip& trip : proof.round_trips) {
    fmt::print("  round trip of {} data: {}\n", trip.data,
               trip.changed == 0 ? "exact" : fmt::format("{} values changed", trip.changed));
  }
}

void add_faults(JsonWriter& json, std::string_view kind, const PackingFaults& faults) {
  json.key(kind).begin_object().member("count", faults.count).member("from", faults.low).member("to", faults.high);
  json.key("first").begin_array();
  for (const PackingFault& fault : faults.first) {
    json.begin_object().member("at", fault.at).member("value", fault.expected).member("slot", fault.slot);
    json.member("found", fault.slot ? std::optional(fault.found) : std::nullopt).end_object();
  }
  json.end_array().end_object();
}

void print_audit_json(const PackerVerdict& verdict) {
  const PackingAudit& audit = verdict.audit;
  JsonWriter json;
  begin_layout_verdict(json, verdict.layout, verdict.shape, audit.passed());
  json.member("expected_size", audit.expected_size).member("packed_size", audit.found_size);
  add_faults(json, "dropped", audit.dropped);
  add_faults(json, "misplaced", audit.misplaced);
  add_faults(json, "out_of_range", audit.out_of_range);
  json.member("wrong_scales", audit.wrong_scales);
  json.member("actual_layout",
              verdict.actual ? std::optional(layout_toml(verdict.actual->found->layout)) : std::nullopt);
  fmt::print("{}\n", json.end_object().text());
}

// Returns text such as "all of columns 32-34" if the faults fill whole rows or columns, or else the corners of the box
// around them.
std::string extent_of_faults(const PackingFaults& faults, const Shape& shape) {
  const auto run = [&](std::string_view noun, size_t axis) {
    return faults.low[axis] == faults.high[axis] ? fmt::format("{} {}", noun, faults.low[axis])
                                                 : fmt::format("{}s {}-{}", noun, faults.low[axis], faults.high[axis]);
  };
  for (size_t axis = 0; axis < 2 && shape.size() == 2; ++axis) {
    const int64_t lines = faults.high[axis] - faults.low[axis] + 1;
    if (lines < shape[axis] && faults.count == lines * shape[1 - axis])
      return "all of " + run(axis == 0 ? "row" : "column", axis);
  }
  return fmt::format("from {} to {}", shape_text(faults.low), shape_text(faults.high));
}

void print_faults(std::string_view what, const PackingFaults& faults, const PackerVerdict& verdict) {
  if (faults.count == 0) return;
  fmt::print("  {} value{} {}{}\n", faults.count, faults.count == 1 ? "" : "s", what,
             faults.count == 1 ? "" : ", " + extent_of_faults(faults, verdict.shape));
  for (const PackingFault& fault : faults.first) {
    fmt::print("    {} = {}{}\n", shape_text(fault.at), fault.expected,
               fault.slot ? fmt::format(", but its slot {} holds {}", *fault.slot, fault.found) : "");
  }
  const int64_t more = faults.count - std::ssize(faults.first);
  if (more > 0 && !faults.first.empty()) fmt::print("    and {} more\n", more);
}

void print_audit(const PackerVerdict& verdict) {
  const PackingAudit& audit = verdict.audit;
  fmt::print("{} on {}\n", printable(verdict.layout.name), shape_text(verdict.shape));
  if (audit.passed()) fmt::print("  each of the {} values is in its slot\n", element_count(verdict.shape));
  if (audit.found_size != audit.expected_size) {
    fmt::print("  the packed data has {} {}, and this shape needs {}\n", audit.found_size,
               verdict.layout.bits > 0 ? "bytes" : "elements", audit.expected_size);
  }
  print_faults("dropped", audit.dropped, verdict);
  print_faults("outside the range of the codes", audit.out_of_range, verdict);
  print_faults(audit.only_moved ? "misplaced among each other" : "misplaced or changed", audit.misplaced, verdict);
  if (audit.wrong_scales > 0) fmt::print("  wrong scales: {}\n", audit.wrong_scales);
  if (!verdict.actual) return;
  const std::vector<std::string>& builtins = verdict.actual->builtins;
  fmt::print("\nThe packed data follows {} instead:\n{}", builtins.empty() ? "this layout" : join(builtins, " or "),
             layout_toml(verdict.actual->found->layout));
}

int verify_other_packer(const Arguments& arguments) {
  require(arguments.has("--plain") && arguments.has("--packed") && !arguments.has("--shape"),
          "to check a packer, give both --plain and --packed, and no --shape: that comes from --plain.");
  const int64_t listed = arguments.integer("--list").value_or(arguments.json() ? kListedAsJson : kListedAsText);
  require(listed >= 0, "--list takes a number from 0 up.");
  const PackerVerdict verdict =
      verify_packer(arguments.text("NAME"), arguments.text("--plain"), arguments.text("--packed"), listed);
  (arguments.json() ? print_audit_json : print_audit)(verdict);
  return verdict.audit.passed() ? kExitSuccess : kExitDiffers;
}

}  // namespace

int run_layout_verify(const Arguments& arguments) {
  if (arguments.has("--plain") || arguments.has("--packed") || arguments.has("--list"))
    return verify_other_packer(arguments);
  const LayoutName name(arguments.text("NAME"));
  const Shape shape = shape_option(arguments).value_or(name.sample_shape());
  const Layout layout = name.for_shape(shape);
  const LayoutProof proof = prove_layout(layout, shape);
  (arguments.json() ? print_proof_json : print_proof)(layout, proof);
  return proof.passed() ? kExitSuccess : kExitDiffers;
}

}  // namespace ulpscope::cli
