set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, one cache serves every checkout.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

add_library(ulpscope_options INTERFACE)
target_compile_options(ulpscope_options INTERFACE
  # A multiply and an add are fused only where the source says so: results must not depend on the compiler.
  -ffp-contract=off -fno-math-errno
  # The library is position-independent for the sake of loadable modules; that must not cost inlining.
  -fno-semantic-interposition
  -Wall -Wextra -Wshadow -Wnon-virtual-dtor
  # Tables use designated initialisers and leave out the fields that keep their defaults.
  -Wno-missing-field-initializers
  # g++ 12 reports overlapping copies inside std::string that cannot happen (GCC bug 105329).
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
  # On ARM, it remarks on calling conventions that changed in version 10, which cannot build this.
  $<$<AND:$<CXX_COMPILER_ID:GNU>,$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},aarch64>>:-Wno-psabi>
  $<$<BOOL:${ULPSCOPE_WARNINGS_AS_ERRORS}>:-Werror>)
# On x86 that leaves AVX-512, AVX2 and the portable fallback, and halves the time to compile a kernel. On ARM it
# leaves NEON: the kernels hold arrays of vectors, which SVE's types do not allow.
target_compile_definitions(ulpscope_options INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
