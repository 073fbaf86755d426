#include "pairing/graphs/replay.h"

#include <map>
#include <numeric>
#include <set>

#include "base/error.h"
#include "pairing/graphs/partial_graph.h"

namespace ulpscope {

PartialRun::PartialRun(const Survey& survey)
    : survey_(survey), known_(survey.givens), pinned_(survey.landmarks.size()) {}

void PartialRun::prepare(size_t first, size_t end) {
  std::vector<size_t> range(end - first);
  std::iota(range.begin(), range.end(), first);
  compute(std::move(range));
}

Array PartialRun::value(size_t landmark) {
  compute({landmark});
  return known_[survey_.landmarks[landmark].id];
}

void PartialRun::pin(size_t landmark, const Array& values) {
  known_[survey_.landmarks[landmark].id] = shaped_for(landmark, values);
  pinned_[landmark] = true;
}

std::vector<Array> PartialRun::what_if(size_t landmark, const Array& values, std::span<const size_t> wanted) const {
  std::map<ValueId, Array> changed = {{survey_.landmarks[landmark].id, shaped_for(landmark, values)}};
  for (const size_t index : wanted) changed[survey_.landmarks[index].id] = {};
  fill(
      wanted, [&](ValueId id) { return changed.contains(id) ? changed[id] : known_[id]; },
      [&](ValueId id, const Array& value) { changed[id] = value; });
  std::vector<Array> results;
  results.reserve(wanted.size());
  for (const size_t index : wanted) results.push_back(changed[survey_.landmarks[index].id]);
  return results;
}

void PartialRun::drop_from(size_t first) {
  for (size_t index = first; index < pinned_.size(); ++index) {
    if (!pinned_[index]) known_[survey_.landmarks[index].id] = {};
  }
}

void PartialRun::drop_before(size_t first) {
  for (const Landmark& landmark : std::span(survey_.landmarks).first(first)) {
    if (landmark.children.empty() || landmark.children.back() < first) known_[landmark.id] = {};
  }
}

void PartialRun::fill(std::span<const size_t> wanted, FunctionRef<Array(ValueId)> known,
                      FunctionRef<void(ValueId, const Array&)> observe) const {
  std::vector<ValueId> ids;
  ids.reserve(wanted.size());
  for (const size_t index : wanted) ids.push_back(survey_.landmarks[index].id);
  Context context(Element::f32);
  try {
    PartialGraph(survey_, ids, known).run(context, observe);
  } catch (const Error&) {
    // The survey ran, so values from the other graph have led to a bad size or index. The rest stay empty.
    return;
  }
}

void PartialRun::compute(std::vector<size_t> pending) {
  std::set<size_t> missing;
  while (!pending.empty()) {
    const size_t index = pending.back();
    pending.pop_back();
    const Landmark& landmark = survey_.landmarks[index];
    if (known_[landmark.id] || !missing.insert(index).second) continue;
    pending.insert(pending.end(), landmark.parents.begin(), landmark.parents.end());
  }
  if (missing.empty()) return;
  fill(
      std::vector(missing.begin(), missing.end()), [&](ValueId id) { return known_[id]; },
      [&](ValueId id, const Array& value) { known_[id] = value; });
}

Array PartialRun::shaped_for(size_t landmark, const Array& values) const {
  const Landmark& place = survey_.landmarks[landmark];
  return values.reshaped(survey_.shape_of[place.id]).redeclared(survey_.format_of[place.id].value_or(Format::f32));
}

}  // namespace ulpscope
