#include "check/exact/mma_captures.h"

#include <algorithm>
#include <map>
#include <span>

#include "base/error.h"
#include "numeric/convert.h"

namespace ulpscope {
namespace {

constexpr std::string_view kCapturePrefix = "mma.";
constexpr std::string_view kMatrixLetters = "ABCD";
// No instruction has more rows or columns than this.
constexpr int64_t kMostRowsOrColumns = 256;

int64_t rows_of(const Tensor& matrices) { return matrices.shape().rbegin()[1]; }
int64_t columns_of(const Tensor& matrices) { return matrices.shape().back(); }

bool are_single_mmas(const std::array<Tensor, 4>& tensors) {
  const auto& [a, b, c, d] = tensors;
  if (std::ranges::any_of(tensors, [](const Tensor& t) { return t.shape().size() < 2 || t.size() == 0; })) return false;
  const auto has_shape = [&a = a](const Tensor& tensor, int64_t rows, int64_t columns) {
    Shape shape = a.shape();
    shape.rbegin()[1] = rows;
    shape.back() = columns;
    return tensor.shape() == shape;
  };
  const int64_t m = rows_of(a);
  const int64_t k = columns_of(a);
  const int64_t n = columns_of(b);
  return (k == 16 || k == 32) && std::max(m, n) <= kMostRowsOrColumns && has_shape(b, k, n) && has_shape(c, m, n) &&
         has_shape(d, m, n);
}

}  // namespace

MmaCaptures::MmaCaptures(const Trace& trace, std::array<size_t, 4> entries, const ExactModel& model)
    : name_(trace.entries[entries[0]].name), entries_(entries) {
  name_.resize(name_.size() - std::string_view(".A").size());
  for (size_t i = 0; i < entries.size(); ++i) tensors_[i] = trace.entries[entries[i]].tensor;
  auto& [a, b, c, d] = tensors_;
  require(are_single_mmas(tensors_),
          "{}.A, B, C and D have the shapes {}, {}, {} and {}. Single MMAs are [..., M, K], [..., K, N] and twice "
          "[..., M, N], with K = 32 for e4m3 or 16 for f16, and M and N up to {}.",
          name_, shape_text(a.shape()), shape_text(b.shape()), shape_text(c.shape()), shape_text(d.shape()),
          kMostRowsOrColumns);
  operands_ = columns_of(a) == 32 ? Format::e4m3 : Format::f16;
  count_ = a.size() / (rows_of(a) * columns_of(a));
  tensors_ = {as_codes_of(operands_, a), as_codes_of(operands_, b), as_codes_of(Format::f16, c),
              as_codes_of(Format::f16, d)};
  for (size_t stage = 0; stage < model.stages().size(); ++stage) {
    const std::string labelled = fmt::format("{}{}.", kCapturePrefix, model.stages()[stage].name);
    if (model.is_product(stage) && (name_ + ".").starts_with(labelled)) stage_ = stage;
  }
}

CapturedMma MmaCaptures::at(int64_t index) const {
  const auto read = [&](size_t matrix, Format format) {
    std::vector<double> values(tensors_[matrix].size() / count_);
    tensors_[matrix].read(index * std::ssize(values), values);
    if (!holds_all(format, values)) {
      fail("{}.{} holds values that are not {}, as the model's MMAs of K = {} take them.", name_,
           kMatrixLetters[matrix], name_of(format), columns_of(tensors_[0]));
    }
    return values;
  };
  return {read(0, operands_),   read(1, operands_),      read(2, Format::f16),   read(3, Format::f64),
          rows_of(tensors_[0]), columns_of(tensors_[0]), columns_of(tensors_[1])};
}

std::vector<MmaCaptures> find_mma_captures(const Trace& trace, const ExactModel& model) {
  // A name may repeat, once for each instruction.
  std::map<std::string_view, std::array<std::vector<size_t>, 4>> entries_by_name;
  for (size_t i = 0; i < trace.entries.size(); ++i) {
    const std::string_view name = trace.entries[i].name;
    if (!name.starts_with(kCapturePrefix) || name.rbegin()[1] != '.') continue;
    const size_t matrix = kMatrixLetters.find(name.back());
    if (matrix != std::string_view::npos) entries_by_name[name.substr(0, name.size() - 1)][matrix].push_back(i);
  }
  std::vector<MmaCaptures> found;
  for (const auto& [name, entries] : entries_by_name) {
    const auto* const fewest = std::ranges::min_element(entries, {}, &std::vector<size_t>::size);
    require(fewest->size() == std::ranges::max(entries, {}, &std::vector<size_t>::size).size(),
            "the port lacks {}{}. A captured MMA needs all of A, B, C and D.", name,
            kMatrixLetters[fewest - entries.data()]);
    for (size_t i = 0; i < fewest->size(); ++i) {
      found.emplace_back(trace, std::array{entries[0][i], entries[1][i], entries[2][i], entries[3][i]}, model);
    }
  }
  std::ranges::sort(found, {}, [](const MmaCaptures& captures) { return captures.entries()[3]; });
  return found;
}

}  // namespace ulpscope
