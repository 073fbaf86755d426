# What other projects use: the command, the header for dumps, and a shared library that exports only ulpscope.h.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(ulpscope_dump INTERFACE)
target_include_directories(ulpscope_dump INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(ulpscope_dump PROPERTIES EXPORT_NAME dump)

add_library(ulpscope_library SHARED src/library/ulpscope.cpp)
target_link_libraries(ulpscope_library PUBLIC ulpscope_dump PRIVATE ulpscope_core)
target_compile_features(ulpscope_library INTERFACE cxx_std_17)
target_link_options(ulpscope_library PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(ulpscope_library PROPERTIES
  EXPORT_NAME ulpscope OUTPUT_NAME ulpscope VERSION ${PROJECT_VERSION} SOVERSION 1
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

add_library(ulpscope::dump ALIAS ulpscope_dump)
add_library(ulpscope::ulpscope ALIAS ulpscope_library)
add_executable(ulpscope::command ALIAS ulpscope)
set_target_properties(ulpscope PROPERTIES EXPORT_NAME command)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ulpscope)
install(TARGETS ulpscope ulpscope_dump ulpscope_library EXPORT ulpscope)
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT ulpscope NAMESPACE ulpscope:: FILE ulpscopeConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(ulpscopeConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/ulpscopeConfigVersion.cmake DESTINATION ${package_folder})
