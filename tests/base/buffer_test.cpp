#include "base/buffer.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <vector>

#include "base/error.h"

namespace ulpscope {
namespace {

// The blocks are never touched, so they take no real memory.
TEST(Buffer, MoreThanTheMachineHasIsRefusedUntilSomeIsFreed) {
  constexpr size_t kBlock = size_t{1} << 30;
  const size_t machine = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  std::vector<std::shared_ptr<std::byte>> blocks;
  const auto take_it_all = [&] {
    while (blocks.size() * kBlock < machine) blocks.push_back(allocate_buffer(kBlock));
  };
  EXPECT_THROW(take_it_all(), Error);
  ASSERT_GT((blocks.size() + 2) * kBlock, machine * 3 / 4);
  blocks.pop_back();
  EXPECT_NE(allocate_buffer(kBlock), nullptr);
}

}  // namespace
}  // namespace ulpscope
