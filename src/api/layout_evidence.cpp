#include "api/layout_evidence.h"

#include <algorithm>

#include "api/checkpoint.h"
#include "api/layout.h"
#include "base/error.h"
#include "base/text.h"
#include "io/encodings.h"
#include "io/save.h"
#include "io/source.h"
#include "layout/builtin.h"
#include "layout/index_map.h"
#include "layout/match.h"

namespace ulpscope {
namespace {

// If there are enough headerless bytes, they are taken for whole elements of the plain tensor's format.
PackingExample packing_example(const NamedTensor& plain, const NamedTensor& packed) {
  require(!plain.headerless, "nothing says what the bytes of {} are. Add a format and a shape, as in FILE:i8:48x96.",
          quote(plain.name));
  const Format format = plain.tensor.format();
  const int64_t elements = packed.tensor.size() / bytes_of(format);
  const bool borrows =
      packed.headerless && elements >= plain.tensor.size() && packed.tensor.size() % bytes_of(format) == 0;
  return {plain.tensor, borrows ? reinterpreted(packed.tensor, format, {elements}) : packed.tensor};
}

std::vector<PackingExample> load_examples(const std::string& plain_source, const std::string& packed_source) {
  Trace plain = load_source(plain_source);
  Trace packed = load_source(packed_source);
  for (Trace* trace : {&plain, &packed}) {
    drop_plain_numbers(*trace);
    flatten_headerless(*trace);
  }
  if (plain.entries.size() == 1 && packed.entries.size() == 1)
    return {packing_example(plain.entries[0], packed.entries[0])};
  std::vector<PackingExample> examples;
  for (const NamedTensor& entry : plain.entries) {
    const NamedTensor* partner = packed.find(entry.name);
    require(partner != nullptr, "{} has no tensor named {}. Keep the plain names, or pick one of each with FILE:NAME.",
            packed_source, quote(entry.name));
    const auto& [one_plain, one_packed] = examples.emplace_back(packing_example(entry, *partner));
    require(one_plain.shape() == examples[0].plain.shape() && one_packed.size() == examples[0].packed.size() &&
                one_packed.format() == examples[0].packed.format(),
            "the examples {} and {} differ in shape or packed format. Pick one of each with FILE:NAME.",
            quote(plain.entries[0].name), quote(entry.name));
  }
  return examples;
}

bool packs_like(const Layout& layout, const PackingExample& example) {
  try {
    const Shape tiles = padded_shape(layout, example.plain.shape());
    return stored_size(layout, tiles) == stored_size(layout, example.packed) &&
           audit_packing(layout, example.plain, example.packed, 0).passed();
  } catch (const Error&) {
    return false;  // It cannot hold the tensor at all.
  }
}

LayoutInference infer_from_examples(std::span<const PackingExample> examples) {
  LayoutInference result = {infer_layout(examples), {}, examples[0].plain.shape(), std::ssize(examples)};
  for (const Layout& layout : builtin_layouts()) {
    const auto fits = [&](const PackingExample& example) { return packs_like(layout, example); };
    if (std::ranges::all_of(examples, fits)) result.builtins.push_back(layout.name);
  }
  // A built-in also knows its scales and padding, and how it grows with the shape.
  if (result.builtins.empty()) return result;
  const bool ambiguous = result.found ? result.found->ambiguous : result.builtins.size() > 1;
  if (result.builtins.size() == 1 || !result.found) result.found = {builtin_layout(result.builtins[0]), ambiguous};
  return result;
}

}  // namespace

LayoutInference infer_from_files(const std::string& plain_source, const std::string& packed_source) {
  return infer_from_examples(load_examples(plain_source, packed_source));
}

PackerVerdict verify_packer(const std::string& layout_name, const std::string& plain_source,
                            const std::string& packed_source, int64_t most_listed) {
  const LayoutName name(layout_name);
  const NamedTensor plain = load_single_tensor(plain_source);
  const NamedTensor packed = load_single_tensor(packed_source);
  PackingExample example = packing_example(plain, packed);
  PackerVerdict verdict = {name.for_shape(plain.tensor.shape()), plain.tensor.shape()};
  if (verdict.layout.bits > 0) example.packed = packed.tensor;
  verdict.audit = audit_packing(verdict.layout, example.plain, example.packed, most_listed);
  if (verdict.audit.misplaced.count > 1 && example.plain.size() <= kMostMatched) {
    LayoutInference actual = infer_from_examples({&example, 1});
    if (actual.found && !actual.found->ambiguous) verdict.actual = std::move(actual);
  }
  return verdict;
}

Trace write_layout_probes(const std::string& path, const Shape& shape, int low, Format format) {
  Trace trace;
  for (Tensor& probe : layout_probes(shape, low, format)) {
    trace.entries.push_back({fmt::format("probe{}", trace.entries.size()), std::move(probe)});
  }
  save_trace(trace, path);
  return trace;
}

}  // namespace ulpscope
