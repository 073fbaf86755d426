#pragma once

// A tensor's name is any text, but a program that unpacks an archive takes a member's name for a path. What would lead
// out of its folder is therefore written as in a URL: "/a" is "%2Fa", and "../a" is "%2E%2E/a".

#include <string>
#include <string_view>

namespace ulpscope {

// The comment of a member whose name was changed. Other programs' members are never decoded.
inline constexpr std::string_view kEncodedNameComment = "ulpscope 1: the name is percent-encoded";

// Most names stay as they are, and distinct names stay distinct.
std::string encode_member_name(std::string_view name);
std::string decode_member_name(std::string_view name);

}  // namespace ulpscope
