#include "models/settings.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace ulpscope {
namespace {

Settings settings_of(const std::vector<std::string>& assignments) { return {assignments, {"sizes", "mode"}}; }

TEST(Settings, ReadsValuesAsTheyAreTyped) {
  const Settings settings = settings_of({"sizes = 16, 32", "mode=b"});
  EXPECT_EQ(settings.integers("sizes", 1, 32), (std::vector<int64_t>{16, 32}));
  EXPECT_EQ(settings.choice("mode", {"a", "b"}), "b");
  EXPECT_EQ(settings_of({}).choice("mode", {"a", "b"}), "a");
  EXPECT_FALSE(settings_of({}).integer("sizes", 1, 32));
}

TEST(Settings, RefusesWhatTheModelWouldIgnoreOrMisread) {
  EXPECT_THROW(settings_of({"size=1"}), Error);
  EXPECT_THROW(settings_of({"sizes"}), Error);
  EXPECT_THROW(settings_of({"mode=a", "mode=b"}), Error);
  EXPECT_THROW(settings_of({"mode=c"}).choice("mode", {"a", "b"}), Error);
  for (const char* sizes : {"sizes=", "sizes=16,", "sizes=1.5", "sizes=33", "sizes=0", "sizes=99999999999999999999"}) {
    EXPECT_THROW(settings_of({sizes}).integers("sizes", 1, 32), Error) << sizes;
  }
}

}  // namespace
}  // namespace ulpscope
