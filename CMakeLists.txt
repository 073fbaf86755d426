cmake_minimum_required(VERSION 3.22)
project(ulpscope VERSION 0.1.0 LANGUAGES CXX)

option(ULPSCOPE_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(ULPSCOPE_BUILD_PYTHON "Build the Python package, in python/ of the build folder" OFF)
option(ULPSCOPE_CUDA "Build --device cuda, and the runtime that `exec` loads" ON)
option(ULPSCOPE_WEBGPU "Build the back end that runs WGSL" ON)
option(ULPSCOPE_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/folders.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "/src/(cli|cudart|library)/[^/]*$")
if(NOT ULPSCOPE_CUDA)
  list(FILTER library_sources EXCLUDE REGEX "/src/cuda/[^/]*$")
endif()
if(NOT ULPSCOPE_WEBGPU)
  list(FILTER library_sources EXCLUDE REGEX "/src/wgsl/[^/]*$")
endif()
add_library(ulpscope_core STATIC ${library_sources})
set_target_properties(ulpscope_core PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(ulpscope_core PUBLIC src)
target_link_libraries(ulpscope_core
  PUBLIC ulpscope_options fmt::fmt hwy::hwy
  PRIVATE TBB::tbb ZLIB::ZLIB PNG::PNG PkgConfig::minizip PkgConfig::libdeflate OpenSSL::Crypto nlohmann_json::nlohmann_json
          PkgConfig::tomlplusplus PkgConfig::liblz4 PkgConfig::libzstd)
set_source_files_properties(src/base/version.cpp PROPERTIES COMPILE_DEFINITIONS ULPSCOPE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(src/api/runners.cpp PROPERTIES
  COMPILE_DEFINITIONS "ULPSCOPE_CUDA=$<BOOL:${ULPSCOPE_CUDA}>;ULPSCOPE_WEBGPU=$<BOOL:${ULPSCOPE_WEBGPU}>")
# Nothing reads the floating-point exception flags, and minding them would keep branches in the loops over lanes.
set_source_files_properties(src/ptx/simd/lane_kernels.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

compile_by_folder(ulpscope_core)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
list(FILTER cli_sources EXCLUDE REGEX "/parser.cpp$")
add_executable(ulpscope ${cli_sources})
compile_by_folder(ulpscope)
# CLI11 is slow to optimise and runs once. It is linked last because the linker keeps the first copy of each template,
# and an unoptimised std::string would slow the whole program.
add_library(ulpscope_parser STATIC src/cli/parser.cpp)
target_compile_options(ulpscope_parser PRIVATE -O0)
target_link_libraries(ulpscope_parser PRIVATE ulpscope_core CLI11::CLI11)
target_link_libraries(ulpscope PRIVATE ulpscope_core ulpscope_parser)

if(ULPSCOPE_CUDA)
  include(cmake/cuda_runtime.cmake)
endif()
include(cmake/package.cmake)

add_executable(demo_port EXCLUDE_FROM_ALL examples/demo/port.cpp)
target_link_libraries(demo_port PRIVATE ulpscope_options ulpscope::dump)

if(ULPSCOPE_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(ULPSCOPE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
