#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "report/render.h"

namespace ulpscope {
namespace {

TEST(Junit, AReportWithNoStagesFails) {
  EXPECT_THAT(render_junit(Report{}), testing::HasSubstr("<failure type=\"undecided\""));
}

}  // namespace
}  // namespace ulpscope
