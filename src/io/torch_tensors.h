#pragma once

// Rebuilds tensors from a pickle, as the functions of torch/_utils.py do.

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
  // This is null if nothing is left to verify.
  std::shared_ptr<const Checksum> checksum;
  bool is_complex = false;
  // The number of elements that were decoded to make the tensor.
  int64_t cost = 0;
};

// Returns nothing if `call` does not make a tensor of a supported kind.
std::optional<TorchTensor> rebuild_tensor(const PickleValue& call, const TorchStorages& storages);

}  // namespace ulpscope
