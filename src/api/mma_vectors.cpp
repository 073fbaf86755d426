#include "api/mma_vectors.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "api/mma_operands.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "io/source.h"
#include "numeric/mma/model.h"
#include "numeric/mma/probes.h"

namespace ulpscope {
namespace {

// The array `stem`_f16 or the like for the result's format, or else the plain `stem`. Null if there is neither.
const NamedTensor* find_for_result(const Trace& file, std::string_view stem, Format result) {
  const NamedTensor* entry = file.find(fmt::format("{}_{}", stem, name_of(result)));
  return entry != nullptr ? entry : file.find(stem);
}

// Whether the only results, or else the only accumulators, are 16 bits wide.
bool is_all_f16(const Trace& file, std::string_view stem) {
  const NamedTensor* entry = find_for_result(file, stem, Format::f32);
  if (entry == nullptr) entry = find_for_result(file, stem, Format::f16);
  return entry != nullptr && bytes_of(entry->tensor.format()) == 2;
}

void require_some_unit(const MmaFormats& formats) {
  require(std::ranges::any_of(matrix_units(), [&](const auto& unit) { return find_mma(unit, formats).has_value(); }),
          "no unit multiplies {} into {}. `ulpscope mma list` shows what there is.", operands_text(formats),
          name_of(formats.result));
}

class DotVectors {
 public:
  DotVectors(const VectorsRequest& request, bool results_are_f16)
      : file(load_source(request.source)), path_(request.source) {
    const Shape shape = array("a").tensor.shape();
    require(shape.size() == 2 && array("b").tensor.shape() == shape,
            "{}: a and b must both be [rows, K], not {} and {}.", path_, shape_text(shape),
            shape_text(array("b").tensor.shape()));
    rows = shape[0];
    length_ = shape[1];
    formats = parse_operand_formats(request.formats.empty() ? stored_formats() : request.formats);
    if (request.result) {
      formats.result = *request.result;
    } else if (results_are_f16 || is_all_f16(file, "d") || is_all_f16(file, "c")) {
      formats.result = Format::f16;
      notes.emplace_back("took the results as f16, as the file's are 16 bits wide");
    }
    if (formats.scales || file.find("scale_a") != nullptr || file.find("scale_b") != nullptr) find_scales();
  }

  // Reads the arrays. This is apart from the constructor, so that a unit can first refuse the formats.
  void read() {
    a_ = read_array(array("a"), rows * length_, read_operands, formats.a);
    b_ = read_array(array("b"), rows * length_, read_operands, formats.b);
    if (formats.scales) {
      scale_a_ = read_array(array("scale_a"), rows * scale_count_, read_scales, formats.scales->format);
      scale_b_ = read_array(array("scale_b"), rows * scale_count_, read_scales, formats.scales->format);
    }
    const NamedTensor* c = find_for_result(file, "c", formats.result);
    if (c == nullptr) notes.emplace_back("started from zero, as the file has no c");
    c_ = c != nullptr ? read_array(*c, rows, read_accumulators, formats.result) : std::vector<double>(rows);
    lengths_ = column("k", length_);
    require(std::ranges::all_of(lengths_, [&](double k) { return k >= 0 && k <= length_; }),
            "{}: each k must lie between 0 and {}.", path_, length_);
    loose_ = column(fmt::format("loose_{}", name_of(formats.result)), 0);
  }

  std::vector<double> read_results(const NamedTensor& entry) const {
    return read_array(entry, rows, read_accumulators, formats.result);
  }

  std::vector<double> compute(const Mma& mma) const {
    std::vector<double> d(rows);
    parallel_for(rows, 256, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const auto row = [&](std::span<const double> values, std::span<const double> scales) {
          return MmaVector{values.subspan(i * length_, lengths_[i]), scales.subspan(i * scale_count_, scale_count_)};
        };
        d[i] = mma_dot(mma, row(a_, scale_a_), row(b_, scale_b_), c_[i]);
      }
    });
    return d;
  }

  int64_t count_matches(const Mma& mma, std::span<const double> ours, std::span<const double> theirs) const {
    int64_t count = 0;
    for (int64_t i = 0; i < rows; ++i) {
      const bool any_nan = loose_[i] != 0 || !nan_bits_are_known(mma.path->rule);
      count += encode_accumulator(ours[i], mma.result) == encode_accumulator(theirs[i], mma.result) ||
               (any_nan && std::isnan(ours[i]) && std::isnan(theirs[i])) || (loose_[i] != 0 && ours[i] == theirs[i]);
    }
    return count;
  }

  Trace file;
  MmaFormats formats;
  int64_t rows = 0;
  std::vector<std::string> notes;

 private:
  const NamedTensor& array(std::string_view name) const {
    const NamedTensor* entry = file.find(name);
    require(entry != nullptr, "{}: there is no array {}. docs/matrix-units.md gives the layout.", path_, quote(name));
    return *entry;
  }

  std::string stored_formats() const {
    const Format a = array("a").tensor.format();
    const Format b = array("b").tensor.format();
    require(is_float(a) && is_float(b), "{}: the operands are bit patterns. Name their format with --format.", path_);
    return fmt::format("{},{}", name_of(a), name_of(b));
  }

  void find_scales() {
    const Tensor& scales = array("scale_a").tensor;
    scale_count_ = scales.shape().size() < 2 ? 1 : scales.shape().back();
    with_context(path_, [&] { infer_scales(formats, length_, scale_count_, scales.format(), notes); });
  }

  std::vector<double> read_array(const NamedTensor& entry, int64_t size,
                                 std::vector<double> (*reader)(const Tensor&, Format), Format format) const {
    return with_context(fmt::format("{}: array {}", path_, quote(entry.name)), [&] {
      require(entry.tensor.size() == size, "it is {}, but {} rows need {} values.", shape_text(entry.tensor.shape()),
              rows, size);
      return reader(entry.tensor, format);
    });
  }

  // An optional array with a plain number for each row.
  std::vector<double> column(std::string_view name, double otherwise) const {
    const NamedTensor* entry = file.find(name);
    if (entry == nullptr) return std::vector<double>(rows, otherwise);
    return read_array(*entry, rows, [](const Tensor& tensor, Format) { return tensor.values(); }, Format::f64);
  }

  std::string path_;
  int64_t length_ = 0;
  int64_t scale_count_ = 0;
  std::vector<double> a_, b_, c_, scale_a_, scale_b_, lengths_, loose_;
};

}  // namespace

DotResult dot_vectors(const VectorsRequest& request, const MatrixUnit& unit) {
  DotVectors vectors(request, false);
  DotResult result = {select_mma(unit, vectors.formats)};
  vectors.read();
  const Format format = result.mma.result;
  const std::vector<double> d = vectors.compute(result.mma);
  result.trace = {.entries = {{"d", bits_tensor(format, {vectors.rows}, d)}}, .notes = vectors.notes};
  // AMD's captures hold the results of both wave sizes.
  const NamedTensor* own = unit.name.ends_with("-wave64") ? vectors.file.find("d_f32_wave64") : nullptr;
  if (own == nullptr) own = find_for_result(vectors.file, "d", format);
  if (own != nullptr && bytes_of(own->tensor.format()) == bytes_of(format)) {
    result.matches = vectors.count_matches(result.mma, d, vectors.read_results(*own));
  }
  return result;
}

Identification identify_unit(const VectorsRequest& request, const std::string& results) {
  Trace separate;
  if (!results.empty()) separate = load_source(results);
  flatten_headerless(separate);
  if (separate.entries.size() == 1) separate.entries[0].name = "d";
  DotVectors vectors(request, is_all_f16(separate, "d"));
  require_some_unit(vectors.formats);
  vectors.read();
  require(vectors.rows > 0, "{}: there are no rows to tell a unit by.", request.source);
  const NamedTensor* entry = find_for_result(results.empty() ? vectors.file : separate, "d", vectors.formats.result);
  require(entry != nullptr, "{}: there are no results. Add them as the array d_{} or d, or name a second file.",
          results.empty() ? request.source : results, name_of(vectors.formats.result));
  const std::vector<double> theirs = vectors.read_results(*entry);

  Identification answer = {.formats = vectors.formats, .rows = vectors.rows, .notes = vectors.notes};
  for (const MatrixUnit& unit : matrix_units()) {
    const std::optional<Mma> mma = find_mma(unit, vectors.formats);
    if (!mma) continue;
    const int64_t matches = vectors.count_matches(*mma, vectors.compute(*mma), theirs);
    const auto worse = std::ranges::find_if(answer.ranking, [&](const auto& other) { return other.matches < matches; });
    answer.ranking.insert(worse, {&unit, matches});
  }
  return answer;
}

ProbeFile make_probes(std::string_view operands, std::optional<Format> result) {
  MmaFormats formats = parse_operand_formats(operands);
  formats.result = result.value_or(formats.result);
  require(!formats.scales, "all units with block scales follow the same rules, so no probe tells them apart.");
  require_some_unit(formats);
  Probes probes = find_probes(formats);
  const int64_t rows = std::ssize(probes.c);
  return {formats,
          {.entries = {{"a", bits_tensor(formats.a, {rows, probes.length}, probes.a)},
                       {"b", bits_tensor(formats.b, {rows, probes.length}, probes.b)},
                       {formats.result == Format::f16 ? "c_f16" : "c", bits_tensor(formats.result, {rows}, probes.c)}}},
          std::move(probes.groups)};
}

}  // namespace ulpscope
