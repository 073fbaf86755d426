#include "api/diff.h"

#include <unordered_set>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/files.h"
#include "base/parallel.h"
#include "check/check.h"
#include "io/file.h"

namespace ulpscope {

Report diff_sources(const Source& reference, const Source& port, const CompareOptions& options, bool as_weights) {
  Trace expected = reference.load();
  Trace found = port.load();
  Report report;
  if (as_weights || (std::holds_alternative<InferredRule>(options.rule) && is_converted_model(found))) {
    report = diff_weights(std::move(expected), std::move(found), options.pairing);
  } else {
    RecordedReference recorded(std::move(expected));
    Port dump(std::move(found));
    report = check(recorded, dump, {.compare = options});
  }
  report.reference = reference.name;
  report.port = port.name;
  return report;
}

NameMap read_name_map(const std::string& path) {
  const Bytes text = map_file(path);
  return with_context(path, [&] { return parse_name_map(text.text()); });
}

void add_hashes(Report& report) {
  std::unordered_set<std::string> seen;
  report.hashes.clear();
  for (const std::string& path : report.files) {
    if (seen.insert(path).second) report.hashes.push_back({.path = path});
  }
  parallel_for_each(std::ssize(report.hashes), [&](int64_t i) {
    const std::string& path = report.hashes[i].path;
    require(os::regular_file_id(path).has_value(), "{} cannot be read again for --hashes. Save it as a file first.",
            path);
    report.hashes[i].sha256 = sha256(map_file(path).text());
  });
}

}  // namespace ulpscope
