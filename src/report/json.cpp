#include <array>

#include "base/json_writer.h"
#include "base/version.h"
#include "numeric/special_values.h"
#include "report/render.h"
#include "verdict/cases.h"

namespace ulpscope {
namespace {

void write_text_or_null(std::string_view key, const std::string& text, JsonWriter& json) {
  json.key(key);
  text.empty() ? json.null() : json.value(text);
}

void write_statistics(const Stage& stage, JsonWriter& json) {
  // Tensors of different sizes have no statistics, but the schema promises these keys for every stage.
  const Statistics statistics = stage.statistics.value_or(Statistics{
      .max_error = kNan, .mean_error = kNan, .rms_error = kNan, .relative_rms = kNan, .cosine = kNan, .psnr = kNan});
  json.member("max_error", statistics.max_error)
      .member("mean_error", statistics.mean_error)
      .member("rms_error", statistics.rms_error)
      .member("relative_rms", statistics.relative_rms)
      .member("cosine", statistics.cosine)
      .member("psnr", statistics.psnr)
      .member("count", statistics.count)
      .member("unequal", statistics.unequal)
      .member("nan_in_both", statistics.nan_in_both)
      .member("non_finite_mismatches", statistics.non_finite_mismatches)
      .key("worst");
  if (statistics.worst_index < 0) {
    json.null();
    return;
  }
  json.begin_object()
      .member("index", unravel(statistics.worst_index, stage.shape))
      .member("reference", statistics.worst_reference)
      .member("port", statistics.worst_port)
      .end_object();
}

void write_noise(const Stage& stage, JsonWriter& json) {
  json.key("noise");
  if (stage.size() == nullptr && stage.choices.open == 0) {
    json.null();
    return;
  }
  const SizeTest noise = stage.size() != nullptr ? *stage.size() : SizeTest();
  const bool has_bound = ruled_out(noise) > 0 && (noise.expectation == Expectation::walk || passes(stage.verdict()));
  json.begin_object()
      .member("expected_error", noise.expected_error)
      .member("rms_z", noise.rms_z)
      .member("rms_z_limit", noise.rms_z_limit)
      .member("max_z", noise.max_z)
      .member("max_z_limit", noise.max_z_limit)
      .member("ruled_out", has_bound ? std::optional(ruled_out(noise)) : std::nullopt)
      .member("measured_error", noise.error.of_signal)
      .member("open_ties", stage.choices.open)
      .member("flipped_ties", stage.choices.flipped)
      .member("widest_margin", stage.choices.widest_margin)
      .end_object();
}

void write_findings(const std::vector<Finding>& findings, std::string_view evidence, JsonWriter& json) {
  for (const Finding& finding : findings) {
    json.begin_object().member("kind", finding.kind).member("detail", finding.detail).member("evidence", evidence);
    json.end_object();
  }
}

void write_stage(const Stage& stage, JsonWriter& json) {
  constexpr std::array<std::string_view, 6> kPairedBy = {"name", "map", "similar_name", "content", "position", "part"};
  json.begin_object()
      .member("name", stage.name)
      .member("port_name", stage.port_name)
      .member("paired_by", kPairedBy[static_cast<size_t>(stage.paired_by)])
      .member("verdict", name_of(stage.verdict()))
      .member("shape", stage.shape)
      .member("first_token", stage.first_token);
  if (stage.case_number > 0) json.member("case", int64_t{stage.case_number});
  write_text_or_null("origin", stage.origin, json);
  write_text_or_null("precision", stage.precision, json);
  write_statistics(stage, json);
  write_noise(stage, json);
  for (const Figure& figure : stage.figures) json.member(figure.key, figure.value);
  json.key("causes").begin_array();
  write_findings(stage.causes, "model", json);
  write_findings(stage.patterns, "values", json);
  json.end_array().member("notes", stage.notes);
  write_text_or_null("next_step", stage.next_step, json);
  json.end_object();
}

void write_kernel(const KernelCases& kernel, JsonWriter& json) {
  json.key("kernel").begin_object();
  json.member("cases", kernel.judged).member("typical_bound", kernel.typical_bound);
  json.member("covered", kernel.covered).member("left_out", kernel.left_out);
  write_text_or_null("smallest_failure", kernel.smallest, json);
  write_text_or_null("condition", kernel.condition, json);
  write_text_or_null("replay", kernel.replay, json);
  json.end_object();
}

}  // namespace

std::string render_json(const Report& report) {
  JsonWriter json;
  json.begin_object()
      .member("schema", kJsonSchema)
      .member("version", version())
      .member("verdict", name_of(report.verdict()))
      .member("first_difference", report.first_difference())
      .member("reference", report.reference)
      .member("port", report.port)
      .member("rule", report.rule);
  write_text_or_null("next_step", report.next_step(), json);
  json.key("stages").begin_array();
  for (const Stage& stage : report.stages) write_stage(stage, json);
  json.end_array().key("jumps").begin_array();
  for (const Jump& jump : report.jumps) {
    json.begin_object().member("stage", report.stages[jump.stage].name).member("factor", jump.factor).end_object();
  }
  json.end_array().key("unpaired").begin_object();
  json.member("reference", report.unpaired.reference).member("port", report.unpaired.port).end_object();
  if (report.fault) {
    json.key("fault").begin_object().member("kind", report.fault->kind).member("detail", report.fault->detail);
    json.end_object();
  }
  if (report.kernel) write_kernel(*report.kernel, json);
  json.member("guesses", report.guesses).member("notes", all_notes(report));
  if (!report.hashes.empty()) {
    json.key("hashes").begin_array();
    for (const FileHash& hash : report.hashes) {
      json.begin_object().member("path", hash.path).member("sha256", hash.sha256).end_object();
    }
    json.end_array();
  }
  return json.end_object().text() + '\n';
}

}  // namespace ulpscope
