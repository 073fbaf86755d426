# A project of its own that uses an installed ulpscope:
#
#   cmake -S examples/consumer -B build-consumer -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-consumer
cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES CXX)

find_package(ulpscope 0.1 REQUIRED)
add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE ulpscope::ulpscope)
