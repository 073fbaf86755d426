find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(ulpscope_tests EXCLUDE_FROM_ALL ${test_sources})
target_include_directories(ulpscope_tests PRIVATE .)
target_link_libraries(ulpscope_tests PRIVATE ulpscope_core ulpscope::ulpscope GTest::gmock GTest::gtest_main)
# Assertion macros take far longer to optimise than to run.
target_compile_options(ulpscope_tests PRIVATE -O0)
set_target_properties(ulpscope_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_test(NAME unit COMMAND ulpscope_tests --gtest_brief=1)
set_source_files_properties(models/swin/primitives_test.cpp PROPERTIES
  COMPILE_DEFINITIONS ULPSCOPE_SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
