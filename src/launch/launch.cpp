#include "launch/launch.h"

#include <cstring>

namespace ulpscope {

std::vector<std::byte> PassArgument::bytes(std::span<const uint64_t> addresses) const {
  std::vector<std::byte> result(size);
  for (const ArgumentField& field : fields) {
    const uint64_t code = field.buffer ? addresses[*field.buffer] + field.code : field.code;
    std::memcpy(result.data() + field.offset, &code, bytes_of(field.format));
  }
  return result;
}

}  // namespace ulpscope
