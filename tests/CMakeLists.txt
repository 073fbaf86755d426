find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/fuzz/[^/]*$")
add_executable(ulpscope_tests EXCLUDE_FROM_ALL ${test_sources})
target_include_directories(ulpscope_tests PRIVATE .)
target_link_libraries(ulpscope_tests PRIVATE ulpscope_core ulpscope::ulpscope GTest::gmock GTest::gtest_main)
# Assertion macros take far longer to optimise than to run.
target_compile_options(ulpscope_tests PRIVATE -O0)
set_target_properties(ulpscope_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_test(NAME unit COMMAND ulpscope_tests --gtest_brief=1)
set_source_files_properties(models/swin/primitives_test.cpp PROPERTIES
  COMPILE_DEFINITIONS ULPSCOPE_SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
set_source_files_properties(library/same_bits_test.cpp PROPERTIES
  COMPILE_DEFINITIONS ULPSCOPE_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")

# Links only in the preset `sanitize`. It is always declared, so that the linters see it.
add_executable(ulpscope_fuzz EXCLUDE_FROM_ALL fuzz/main.cpp fuzz/targets.cpp)
target_include_directories(ulpscope_fuzz PRIVATE .)
target_link_libraries(ulpscope_fuzz PRIVATE ulpscope_core)
target_link_options(ulpscope_fuzz PRIVATE -fsanitize=fuzzer)
set_target_properties(ulpscope_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
