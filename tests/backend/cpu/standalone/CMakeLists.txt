# A project of its own: the CPU back end and the operation suite, linked statically and with no library but the
# headers of a few. Those are the same for every processor, so cross-building needs only a compiler.
cmake_minimum_required(VERSION 3.25)
project(gptsmith_standalone_suite LANGUAGES CXX)

get_filename_component(root ../../../.. ABSOLUTE)
include(${root}/cmake/Compiler.cmake)
include(${root}/src/backend/cpu/Kernels.cmake)
include(${root}/src/platform/System.cmake)

# Only these folders are shown to the compiler: the rest of the host's headers are for another processor.
foreach(library fast_float fmt hwy xbyak)
  find_path(${library}_parent NAMES ${library} PATHS /usr/include /usr/local/include REQUIRED)
  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/include)
  file(CREATE_LINK ${${library}_parent}/${library} ${CMAKE_BINARY_DIR}/include/${library} SYMBOLIC)
endforeach()
include_directories(SYSTEM ${CMAKE_BINARY_DIR}/include)
include_directories(${root}/src ${root}/tests)
add_compile_definitions(FMT_HEADER_ONLY)

file(GLOB backend ${root}/src/backend/cpu/*.cpp)
file(GLOB suite ${root}/tests/support/*.cpp)
list(FILTER suite EXCLUDE REGEX temporary_folder)
file(GLOB core ${root}/src/core/*.cpp ${root}/src/platform/*.cpp ${root}/src/ops/*.cpp)

add_executable(standalone_suite main.cpp ${backend} ${suite} ${core} ${system_sources})
set_target_properties(standalone_suite PROPERTIES UNITY_BUILD ON)
target_compile_options(standalone_suite PRIVATE -O1)
target_link_options(standalone_suite PRIVATE -static -pthread)
gptsmith_add_cpu_kernels(standalone_suite)
