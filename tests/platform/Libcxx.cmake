# For tools/test-libcxx. Debian's C++ libraries are built on libstdc++, so these stand in for their packages:
# headers from the folder NEWEST, and GoogleTest from its source.

function(stand_in package)
  string(TOLOWER ${package} name)
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${name}-config.cmake "")
  add_library(${package}::${package} INTERFACE IMPORTED GLOBAL)
  target_compile_definitions(${package}::${package} INTERFACE ${ARGN})
endfunction()

stand_in(fmt FMT_HEADER_ONLY)
stand_in(tomlplusplus)
stand_in(CLI11)
stand_in(nlohmann_json)
stand_in(hwy)

# Debian may pair these headers with the shared libc++ of an older release.
add_link_options(-static-libstdc++)

file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/include)
foreach(library CLI fast_float fmt hwy nlohmann)
  file(CREATE_LINK ${NEWEST}/include/${library} ${CMAKE_BINARY_DIR}/include/${library} SYMBOLIC)
endforeach()
include_directories(SYSTEM ${CMAKE_BINARY_DIR}/include)

enable_language(C)
set(INSTALL_GTEST OFF)
include(FetchContent)
FetchContent_Declare(GTest SOURCE_DIR /usr/src/googletest OVERRIDE_FIND_PACKAGE)
FetchContent_MakeAvailable(GTest)
set_target_properties(gtest gmock gtest_main gmock_main PROPERTIES UNITY_BUILD OFF SYSTEM ON COMPILE_OPTIONS "-w;-O0")
