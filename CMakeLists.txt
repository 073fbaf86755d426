cmake_minimum_required(VERSION 3.22)
project(ulpscope VERSION 0.1.0 LANGUAGES CXX)

option(ULPSCOPE_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(ULPSCOPE_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "/src/cli/[^/]*$")
add_library(ulpscope_core STATIC ${library_sources})
target_include_directories(ulpscope_core PUBLIC src)
target_link_libraries(ulpscope_core
  PUBLIC ulpscope_options fmt::fmt hwy::hwy
  PRIVATE TBB::tbb ZLIB::ZLIB PNG::PNG PkgConfig::minizip OpenSSL::Crypto nlohmann_json::nlohmann_json
          PkgConfig::tomlplusplus)
set_source_files_properties(src/base/version.cpp PROPERTIES COMPILE_DEFINITIONS ULPSCOPE_VERSION="${PROJECT_VERSION}")

# The readers are many small files with the same headers. As one unit they compile in a third of the time, at the price
# that their private names must differ.
file(GLOB io_sources src/io/*.cpp)
set_source_files_properties(${io_sources} PROPERTIES UNITY_GROUP io)
set_target_properties(ulpscope_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
list(FILTER cli_sources EXCLUDE REGEX "/parser.cpp$")
add_executable(ulpscope ${cli_sources})
# CLI11 is slow to optimise and runs once. It is linked last because the linker keeps the first copy of each template,
# and an unoptimised std::string would slow the whole program.
add_library(ulpscope_parser STATIC src/cli/parser.cpp)
target_compile_options(ulpscope_parser PRIVATE -O0)
target_link_libraries(ulpscope_parser PRIVATE ulpscope_core CLI11::CLI11)
target_link_libraries(ulpscope PRIVATE ulpscope_core ulpscope_parser)

if(ULPSCOPE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
