# Builds convolve.c against an unpacked release archive:
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=ARCHIVE && cmake --build build
cmake_minimum_required(VERSION 3.15)
project(convolve C)

find_package(rcc REQUIRED)
add_executable(convolve convolve.c)
target_link_libraries(convolve PRIVATE rcc::compiler rcc::runtime)
