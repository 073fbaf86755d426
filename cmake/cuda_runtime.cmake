# What `ulpscope exec` loads into a program in place of NVIDIA's libraries. It lies in a folder of its own, so that no
# other program finds it.
set(runtime_folder lib/ulpscope)

file(GLOB runtime_sources CONFIGURE_DEPENDS src/cudart/*.cpp)
add_library(ulpscope_cuda SHARED ${runtime_sources})
compile_by_folder(ulpscope_cuda)
# GCC finds that a function cannot throw, and then wants its aliases to say so.
target_compile_options(ulpscope_cuda PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-missing-attributes>)
target_link_libraries(ulpscope_cuda PRIVATE ulpscope_core)
target_link_options(ulpscope_cuda PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
set_target_properties(ulpscope_cuda PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
set(runtime_targets ulpscope_cuda)

# Each of these is empty but for a soname and a symbol version, and depends on the library above. Once it is preloaded,
# the loader does not look for NVIDIA's library of that name. src/device/exec_protocol.h has the same list.
file(CONFIGURE OUTPUT stand_in.cpp CONTENT "")
foreach(soname libcudart.so.13 libcudart.so.12 libcuda.so.1 libcublas.so.13 libcublas.so.12)
  string(MAKE_C_IDENTIFIER as_${soname} target)
  file(CONFIGURE OUTPUT ${target}.map CONTENT "${soname} {};\n")
  add_library(${target} MODULE ${PROJECT_BINARY_DIR}/stand_in.cpp)
  target_link_libraries(${target} PRIVATE ulpscope_cuda)
  target_link_options(${target} PRIVATE
    LINKER:-soname,${soname} LINKER:--version-script,${PROJECT_BINARY_DIR}/${target}.map LINKER:--no-as-needed)
  set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME as-${soname} INSTALL_RPATH $ORIGIN)
  list(APPEND runtime_targets ${target})
endforeach()

set_target_properties(${runtime_targets} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${runtime_folder})
add_dependencies(ulpscope ${runtime_targets})
install(TARGETS ${runtime_targets} DESTINATION ${runtime_folder})
