#include "pairing/name_map.h"

#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "io/text_lines.h"

namespace ulpscope {
namespace {

constexpr std::string_view kArrow = "->";
constexpr std::string_view kVersionLine = "version 1";

// Returns the byte of a \xNN escape at the start of `text`.
std::optional<char> escaped_byte(std::string_view text) {
  if (text.size() < 4 || !text.starts_with("\\x")) return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(text.data() + 2, text.data() + 4, byte, 16).ptr != text.data() + 4) return std::nullopt;
  return static_cast<char>(byte);
}

NamePattern parse_pattern(std::string_view text) {
  if (text.size() >= 2 && text.front() == '"' && text.back() == '"') text = text.substr(1, text.size() - 2);
  NamePattern parts(1);
  while (!text.empty()) {
    const std::optional<char> byte = escaped_byte(text);
    if (text[0] == '*') {
      parts.emplace_back();
    } else {
      parts.back() += byte.value_or(text[0]);
    }
    text.remove_prefix(byte ? 4 : 1);
  }
  return parts;
}

MapLine parse_line(std::string_view line, int number) {
  const size_t arrow = line.find(kArrow);
  const std::string_view port = trimmed(line.substr(0, arrow));
  const std::string_view reference = arrow == std::string_view::npos ? "" : trimmed(line.substr(arrow + kArrow.size()));
  if (port.empty() || reference.empty() || reference.find(kArrow) != std::string_view::npos) {
    fail("line {} is {}, but a map has lines such as \"blk.*.ffn_out -> layers.*.mlp\", the port's name first.", number,
         quote(line.substr(0, 100)));
  }
  MapLine parsed{number, parse_pattern(port), parse_pattern(reference)};
  require(parsed.port.size() == parsed.reference.size(), "line {} needs as many stars on each side of the arrow.",
          number);
  return parsed;
}

std::string escaped(std::string_view name) {
  std::string text;
  for (const char c : name) {
    const bool special = std::string_view("\\*>#\" ").find(c) != std::string_view::npos;
    text += special ? fmt::format("\\x{:02x}", static_cast<int>(c)) : std::string(1, c);
  }
  return name.empty() ? "\"\"" : printable(text);
}

}  // namespace

std::optional<std::string> MapLine::translate(std::string_view port_name) const {
  if (!port_name.starts_with(port.front())) return std::nullopt;
  port_name.remove_prefix(port.front().size());
  std::string result = reference.front();
  for (size_t part = 1; part < port.size(); ++part) {
    // Each star takes as little as it can, and the last takes what is left.
    const size_t found = part + 1 < port.size() ? port_name.find(port[part]) : port_name.rfind(port[part]);
    if (found == std::string_view::npos) return std::nullopt;
    result.append(port_name.substr(0, found)).append(reference[part]);
    port_name.remove_prefix(found + port[part].size());
  }
  return port_name.empty() ? std::optional(result) : std::nullopt;
}

NameMap parse_name_map(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  require(text.find('\0') == std::string_view::npos, "this is not UTF-8 text. Save the map as UTF-8.");
  NameMap map;
  for (int number = 1; !text.empty(); ++number) {
    std::string_view line = trimmed(take_line(text));
    line = trimmed(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
    if (line.empty() || line.starts_with('#') || line == kVersionLine) continue;
    if (line.starts_with("version ") && line.find(kArrow) == std::string_view::npos) {
      fail("line {} says {}, and this release reads {}.", number, quote(line), kVersionLine);
    }
    map.push_back(parse_line(line, number));
  }
  return map;
}

std::string name_map_text(const Report& report) {
  std::string text = fmt::format("{}\n# port name -> reference name\n", kVersionLine);
  for (const Stage& stage : report.stages) {
    if (stage.paired_by == PairedBy::part) continue;
    text += fmt::format("{} {} {}\n", escaped(stage.port_name), kArrow, escaped(stage.name));
  }
  return text;
}

}  // namespace ulpscope
