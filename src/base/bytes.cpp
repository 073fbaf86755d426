#include "base/bytes.h"

#include "base/error.h"

namespace ulpscope {

Bytes Bytes::slice(size_t offset, size_t length) const {
  require(offset <= size() && length <= size() - offset,
          "{} bytes are needed at offset {}, but the data has only {}. Was the copy cut short?", length, offset,
          size());
  return {owner_, view_.subspan(offset, length)};
}

}  // namespace ulpscope
