# The sources are many small files with the same standard headers. Each folder compiles as one unit, in about a third of
# the time, at the price that private names must differ within a folder. -DULPSCOPE_COMPILE_BY_FOLDER=OFF makes the
# rebuild after a small edit quicker.
option(ULPSCOPE_COMPILE_BY_FOLDER "Compile the sources of each folder as one unit" ON)

# These do no arithmetic on tensors, and one level less of optimisation compiles them in two thirds of the time.
set(ULPSCOPE_COLD_FOLDERS python/src src/api src/cli src/cuda src/cudart src/import/coreml/ops src/import/onnx
    src/launch src/ptx/link src/ptx/syntax src/report src/wgsl)

function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ULPSCOPE_COMPILE_BY_FOLDER} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    # Highway has such a file include itself once for each SIMD target.
    file(STRINGS ${source} includes_itself REGEX "HWY_TARGET_INCLUDE")
    if(NOT includes_itself)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      string(MAKE_C_IDENTIFIER ${folder} group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
      if(folder IN_LIST ULPSCOPE_COLD_FOLDERS)
        set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/Unity/unity_${group}_cxx.cxx
          PROPERTIES COMPILE_OPTIONS $<IF:$<CONFIG:Debug>,-O0,-O1>)
      endif()
    endif()
  endforeach()
endfunction()
