#include <fmt/core.h>

#include <array>

#include "api/mma_gemm.h"
#include "api/mma_vectors.h"
#include "base/error.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "cli/commands.h"
#include "io/save.h"
#include "numeric/mma/probes.h"

namespace ulpscope::cli {
namespace {

// Both arrays are indexed by Datapath::evidence.
constexpr std::array<std::string_view, 3> kEvidenceKeys = {"hardware", "model", "ideal"};
constexpr std::array<std::string_view, 3> kEvidenceWords = {"hardware captures", "published model only",
                                                            "ideal, by definition"};

std::vector<std::string_view> format_names(std::span<const Format> formats) {
  std::vector<std::string_view> names;
  for (const Format format : formats) names.push_back(name_of(format));
  return names;
}

std::vector<std::string_view> unit_names(std::span<const MatrixUnit* const> units) {
  std::vector<std::string_view> names;
  for (const MatrixUnit* unit : units) names.push_back(unit->name);
  return names;
}

std::vector<std::string_view> result_names(const Datapath& path) {
  std::vector<std::string_view> names = {name_of(full_result(path))};
  if (path.has_f16_result) names.push_back(name_of(Format::f16));
  return names;
}

// The text includes the limits of the captures, so that a result outside them is not taken as confirmed.
std::string evidence_text(const Datapath& path) {
  return fmt::format("{}{}{}", kEvidenceWords[static_cast<size_t>(path.evidence)], path.caveat.empty() ? "" : ": ",
                     path.caveat);
}

void write_evidence(JsonWriter& json, const Datapath& path) {
  json.member("evidence", kEvidenceKeys[static_cast<size_t>(path.evidence)]).member("caveat", path.caveat);
}

// Units that agree on the given formats, and where to look for a difference.
std::string alike_text(std::span<const MatrixUnit* const> units, const MmaFormats& formats) {
  std::string names = join(unit_names(units), ", ");
  const std::optional<Format> other = separating_format(units);
  if (!other || *other == formats.a) return names;
  return fmt::format("{} (probes in {} tell some of these apart)", names, name_of(*other));
}

void write_scales(JsonWriter& json, const std::optional<BlockScales>& scales) {
  json.key("scales");
  if (!scales) {
    json.null();
    return;
  }
  json.begin_object().member("format", name_of(scales->format)).member("block", scales->block).end_object();
}

void begin_result(JsonWriter& json, const MmaFormats& formats, const std::vector<std::string>& notes) {
  json.begin_object().member("schema", kJsonSchema).member("operands", format_names(std::array{formats.a, formats.b}));
  write_scales(json, formats.scales);
  json.member("result", name_of(formats.result)).member("notes", notes);
}

int finish(JsonWriter& json) {
  fmt::print("{}\n", json.end_object().text());
  return kExitSuccess;
}

void print_notes(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) fmt::print("{}\n", note);
}

std::optional<Format> result_format(const Arguments& arguments) {
  return arguments.has("--result") ? std::optional(parse_format(arguments.text("--result"))) : std::nullopt;
}

VectorsRequest vectors_request(const Arguments& arguments) {
  return {arguments.text("VECTORS"), arguments.text("--format"), result_format(arguments)};
}

int list_as_json() {
  JsonWriter json;
  json.begin_object().member("schema", kJsonSchema).key("units").begin_array();
  for (const MatrixUnit& unit : matrix_units()) {
    json.begin_object().member("name", unit.name).member("cards", unit.cards).key("datapaths").begin_array();
    for (const Datapath& path : unit.datapaths) {
      json.begin_object().member("operands", format_names(path.operands));
      write_scales(json, path.scales);
      json.member("results", result_names(path)).member("block", path.block);
      write_evidence(json, path);
      json.end_object();
    }
    json.end_array().end_object();
  }
  return finish(json.end_array());
}

int list(const Arguments& arguments) {
  if (arguments.json()) return list_as_json();
  constexpr auto kRow = "  {:<42}  {:<7}  {:>5}  {}\n";
  fmt::print(kRow, "operands", "results", "block", "evidence");
  for (const MatrixUnit& unit : matrix_units()) {
    fmt::print("{} ({})\n", unit.name, unit.cards);
    for (const Datapath& path : unit.datapaths) {
      std::string operands = join(format_names(path.operands), " ");
      if (path.scales) operands += fmt::format(", {}/{}", name_of(path.scales->format), path.scales->block);
      fmt::print(kRow, operands, join(result_names(path), " "), path.block, evidence_text(path));
    }
  }
  fmt::print("\nA block of products is rounded once. e8m0/32 stands for an e8m0 scale for each 32 operands.\n");
  return kExitSuccess;
}

// Saves D and reports on it.
int deliver(const Arguments& arguments, const Mma& mma, const Trace& trace, std::optional<int64_t> matches = {}) {
  const std::string path = arguments.text("--output");
  const std::string unit = arguments.text("--unit");
  const Tensor& d = trace.entries.front().tensor;
  save_trace(trace, path);
  if (arguments.json()) {
    JsonWriter json;
    begin_result(json, mma, trace.notes);
    write_evidence(json.member("unit", unit), *mma.path);
    json.member("output", path).member("shape", d.shape());
    if (matches) json.member("matches", *matches);
    return finish(json);
  }
  print_notes(trace.notes);
  fmt::print("wrote d {} to {}: {} into {} on {} ({})\n", shape_text(d.shape()), printable(path), operands_text(mma),
             name_of(mma.result), unit, evidence_text(*mma.path));
  if (matches) fmt::print("reproduces {} of the file's own {} results\n", *matches, d.size());
  return kExitSuccess;
}

int dot(const Arguments& arguments) {
  const DotResult result = dot_vectors(vectors_request(arguments), parse_unit(arguments.text("--unit")));
  return deliver(arguments, result.mma, result.trace, result.matches);
}

int gemm(const Arguments& arguments) {
  const GemmRequest request = {arguments.source("A"),         arguments.source("B"),         arguments.source("C"),
                               arguments.source("--scale-a"), arguments.source("--scale-b"), arguments.text("--format"),
                               result_format(arguments)};
  const GemmResult result = multiply_sources(request, parse_unit(arguments.text("--unit")));
  return deliver(arguments, result.mma, result.trace);
}

int write_probes(const Arguments& arguments) {
  require(!arguments.has("VECTORS"),
          "--write-probes reads no file. Write the probes first, then identify their results.");
  const std::string path = arguments.text("--write-probes");
  const ProbeFile probes =
      make_probes(arguments.has("--format") ? arguments.text("--format") : "f16", result_format(arguments));
  save_trace(probes.trace, path);
  const Shape& shape = probes.trace.entries.front().tensor.shape();
  if (arguments.json()) {
    JsonWriter json;
    begin_result(json, probes.formats, {});
    json.member("output", path).member("shape", shape).key("groups").begin_array();
    for (const auto& group : probes.groups) json.value(unit_names(group));
    return finish(json.end_array());
  }
  fmt::print("wrote {} probes with K = {} to {}: {} into {}\n", shape[0], shape[1], printable(path),
             operands_text(probes.formats), name_of(probes.formats.result));
  fmt::print("They tell these lines apart; the units on one line follow the same rule.\n");
  for (const auto& group : probes.groups) fmt::print("  {}\n", alike_text(group, probes.formats));
  fmt::print("Compute each row on the device, add the results as d, and run `ulpscope mma identify` on the file.\n");
  return kExitSuccess;
}

int identify(const Arguments& arguments) {
  if (arguments.has("--write-probes")) return write_probes(arguments);
  require(arguments.has("VECTORS"), "name a file of VECTORS, or write one with --write-probes FILE.");
  const Identification answer = identify_unit(vectors_request(arguments), arguments.text("RESULTS"));
  std::vector<const MatrixUnit*> perfect;
  for (const auto& [unit, matches] : answer.ranking) {
    if (matches == answer.rows) perfect.push_back(unit);
  }
  if (arguments.json()) {
    JsonWriter json;
    begin_result(json, answer.formats, answer.notes);
    json.member("rows", answer.rows).member("identified", unit_names(perfect)).key("ranking").begin_array();
    for (const auto& [unit, matches] : answer.ranking) {
      json.begin_object().member("unit", unit->name).member("matches", matches).end_object();
    }
    return finish(json.end_array());
  }
  print_notes(answer.notes);
  for (const auto& [unit, matches] : answer.ranking)
    fmt::print("{:<18} {:>7} of {}\n", unit->name, matches, answer.rows);
  if (answer.ranking.front().matches == 0) {
    fmt::print("\nNo unit reproduces any result. Are the operands really {}?\n", operands_text(answer.formats));
  } else if (perfect.empty()) {
    fmt::print("\nNo unit reproduces every result. Does the kernel split K, or add c after the products?\n");
  } else {
    fmt::print("\nEvery result is reproduced by {}.\n", alike_text(perfect, answer.formats));
  }
  return kExitSuccess;
}

}  // namespace

Command mma_command() {
  const Option unit = {"--unit", "U", "A matrix unit from `ulpscope mma list`.", true};
  const Option format = {"--format", "F[,F]",
                         "The operands' format, or A's and B's, or mxfp8, mxfp4 or nvfp4. Default: as stored."};
  const Option result = {"--result", "F", "The format of C and D: f32, or f16 where the unit has it."};
  const Option output = {"-o,--output", "OUT", "A .safetensors, .npz or .npy file, or else raw bytes.", true};
  constexpr std::string_view kVectorsHelp = "A file with the arrays a and b, both [rows, K], and c.";
  return {.name = "mma",
          .summary = "Compute the very bits that a GPU's matrix unit would.",
          .subcommands = {
              {.name = "list",
               .summary = "Show the units, their formats, and the evidence for each.",
               .examples = {"ulpscope mma list"},
               .run = list},
              {.name = "dot",
               .summary = "Compute a dot product for each row, and write the bit patterns as d.",
               .examples = {"ulpscope mma dot vectors.npz --unit hopper --format f16 -o d.npz"},
               .options = {{"VECTORS", "", kVectorsHelp, true}, unit, format, result, output},
               .run = dot},
              {.name = "gemm",
               .summary = "Compute D = A B + C.",
               .examples = {"ulpscope mma gemm a.npy b.npy --unit hopper -o d.npy"},
               .options = {{"A", "", "[M, K]", true},
                           {"B", "", "[K, N]", true},
                           {"C", "", "[M, N]. Default: zeros."},
                           unit,
                           format,
                           result,
                           {"--scale-a", "SOURCE", "Block scales of A, [M, blocks]."},
                           {"--scale-b", "SOURCE", "Block scales of B, [blocks, N]."},
                           output},
               .run = gemm},
              {.name = "identify",
               .summary = "Rank the units by how many of a device's results they reproduce.",
               .examples = {"ulpscope mma identify --write-probes probes.npz --format f16",
                            "ulpscope mma identify probes.npz results.npy --format f16"},
               .options = {{"VECTORS", "", kVectorsHelp},
                           {"RESULTS", "", "The device's results, unless VECTORS has them as d, d_f32 or d_f16."},
                           format,
                           result,
                           {"--write-probes", "FILE", "Write vectors that tell the units apart. Default format: f16."}},
               .run = identify},
          }};
}

}  // namespace ulpscope::cli
