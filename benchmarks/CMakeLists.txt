# Each NAME.cpp holds C entry points that the script NAME.py loads and times beside a peer, in one process.
file(GLOB benchmark_sources CONFIGURE_DEPENDS *.cpp)
add_library(ulpscope_benchmarks MODULE EXCLUDE_FROM_ALL ${benchmark_sources})
target_link_libraries(ulpscope_benchmarks PRIVATE ulpscope_core)
set_target_properties(ulpscope_benchmarks PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
