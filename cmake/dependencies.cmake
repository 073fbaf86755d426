# All of these come from the system; scripts/packages.sh lists the Debian packages. An active conda environment on PATH
# must not supply them: its libraries need a newer libstdc++ than the compiler has.
set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PkgConfig REQUIRED)
find_package(PNG REQUIRED)
find_package(TBB REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(minizip REQUIRED IMPORTED_TARGET minizip)
# Its compiled library, which the CMake package would leave for us to compile again.
pkg_check_modules(tomlplusplus REQUIRED IMPORTED_TARGET tomlplusplus)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
