#include "models/naf/checkpoint.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "io/encodings.h"
#include "io/names.h"
#include "io/source.h"
#include "models/naf/architecture.h"

namespace ulpscope::naf {

Checkpoint::Checkpoint(const std::string& source) : source_(source), trace_(load_source(source)) {
  // Makepad keeps NAF beside a backbone in one file. NAF's own state dict has no outer name.
  for (const char* prefix : {"naf.image_encoder.", "image_encoder."}) {
    prefix_ = prefix;
    if (std::ranges::any_of(trace_.entries, [&](const auto& entry) { return entry.name.starts_with(prefix); })) return;
  }
  fail("{}: no key begins with \"naf.image_encoder.\". It holds {}. Is it a checkpoint of NAF?", source,
       some_names(distinct_names(trace_)));
}

Tensor Checkpoint::find(const std::string& key, const Shape& shape) const {
  const std::string name = quote(prefix_ + key);
  const NamedTensor* entry = trace_.find(prefix_ + key);
  if (entry == nullptr)
    fail("{}: key {} of shape {} is missing. Was it saved whole?", source_, name, shape_text(shape));
  const Tensor& tensor = entry->tensor;
  require(tensor.shape() == shape, "{}: key {} has shape {}, but NAF's is {}. Is it of another size of NAF?", source_,
          name, shape_text(tensor.shape()), shape_text(shape));
  require(is_float(tensor.format()), "{}: key {} holds {}. Dequantise it first.", source_, name,
          name_of(tensor.format()));
  // The weight is converted once here, and not each time that the search for causes runs a layer.
  return {Format::f32, shape, converted(tensor, Format::f32).codes()};
}

ValueId Checkpoint::add_weight(GraphBuilder& graph, const std::string& key, const Shape& shape) const {
  return graph.weight(prefix_ + key, find(key, shape));
}

ValueId Checkpoint::add_periods(GraphBuilder& graph) const {
  const std::string key = "rope.periods";
  const Tensor periods = find(key, {kHeadWidth / 4});
  for (const double period : periods.values()) {
    require(std::isfinite(period) && period > 0, "{}: key {} holds {}, but a period must be finite and positive.",
            source_, quote(prefix_ + key), period);
  }
  return graph.weight(prefix_ + key, periods);
}

}  // namespace ulpscope::naf
