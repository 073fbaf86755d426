#include "base/text.h"

#include <gtest/gtest.h>

namespace ulpscope {
namespace {

TEST(Text, PrintableEscapesWhatCouldSteerATerminal) {
  EXPECT_EQ(printable("a\x1b[2Jb\n"), "a\\x1b[2Jb\\x0a");
  EXPECT_EQ(printable("\xff"), "\\xff");
  EXPECT_EQ(printable("größe 层"), "größe 层");
}

TEST(Text, GlobsHaveOnlyStarAndQuestionMark) {
  EXPECT_TRUE(glob_matches("layers.*.mlp", "layers.12.mlp"));
  EXPECT_TRUE(glob_matches("x[0]", "x[0]"));
  EXPECT_TRUE(glob_matches("a?c*", "abc"));
  EXPECT_FALSE(glob_matches("x[0]", "x0"));
  EXPECT_FALSE(glob_matches("layers.*.mlp", "layers.1.mlp.out"));
}

TEST(Text, NaturalOrderComparesNumbersByValue) {
  EXPECT_TRUE(natural_less("layer2", "layer10"));
  EXPECT_FALSE(natural_less("layer10", "layer2"));
  EXPECT_FALSE(natural_less("layer2", "layer2"));
  EXPECT_TRUE(natural_less("a9.b", "a9.c"));
}

}  // namespace
}  // namespace ulpscope
