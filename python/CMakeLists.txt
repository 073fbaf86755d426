find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core NB_DOMAIN ulpscope NB_SUPPRESS_WARNINGS ${binding_sources})
compile_by_folder(_core)
target_link_libraries(_core PRIVATE ulpscope_core)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
# No hot code is in nanobind itself, and -O1 halves the time to compile it.
target_compile_options(nanobind-static PRIVATE -O1)

install(TARGETS _core DESTINATION ulpscope COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS ulpscope DESTINATION ulpscope/bin COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS ${runtime_targets} DESTINATION ulpscope/${runtime_folder} COMPONENT python EXCLUDE_FROM_ALL)
install(FILES _ulpscope_command.py _ulpscope_pytest.py DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ../include/ulpscope/dump.h ../include/ulpscope/ggml.h DESTINATION ulpscope/include/ulpscope
  COMPONENT python EXCLUDE_FROM_ALL)

# The build folder holds an importable package too. It is made of links, so that editing Python needs no build.
set(package ${CMAKE_CURRENT_BINARY_DIR}/ulpscope)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package}/bin)
file(GLOB python_sources CONFIGURE_DEPENDS ulpscope/*.py ulpscope/*.pyi ulpscope/py.typed ulpscope/torch
  ulpscope/triton ulpscope/_kernel)
foreach(source IN LISTS python_sources ITEMS ${PROJECT_SOURCE_DIR}/include)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
foreach(name _ulpscope_command.py _ulpscope_pytest.py)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${package}/../${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/ulpscope ${package}/bin/ulpscope SYMBOLIC)
