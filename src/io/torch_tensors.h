#pragma once

// PyTorch's ways to rebuild a tensor from a pickle, which are those of torch/_utils.py.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "io/pickle.h"
#include "io/zip_reader.h"

namespace ulpscope {

struct TorchStorages {
  std::map<std::string, ZipMember, std::less<>> by_key;
  bool big_endian = false;
};

// A storage's persistent id is ("storage", type, key, device, size), and in a legacy file also a view or None.
std::string_view storage_key(const PickleValue& id);
int storage_element_bytes(const PickleValue& id);

struct TorchTensor {
  Tensor tensor;
  // Null if nothing is left to verify.
  std::shared_ptr<const Checksum> checksum;
  bool is_complex = false;
  // The elements that were decoded to make it.
  int64_t cost = 0;
};

// Nothing if `call` does not make a tensor of a supported kind.
std::optional<TorchTensor> rebuild_tensor(const PickleValue& call, const TorchStorages& storages);

}  // namespace ulpscope
