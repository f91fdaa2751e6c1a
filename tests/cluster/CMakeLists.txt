# The program's own objects, with src/comm compiled against MPICH. `make test-cluster` names its folder.
if(NOT GPTSMITH_TEST_MPICH)
  return()
endif()
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/comm/*.cpp)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
get_target_property(libraries gptsmith LINK_LIBRARIES)
list(FILTER libraries EXCLUDE REGEX "CLI11")

add_executable(gptsmith_mpich EXCLUDE_FROM_ALL $<TARGET_OBJECTS:gptsmith> ${sources})
target_compile_definitions(gptsmith_mpich PRIVATE GPTSMITH_MPI MPICH_SKIP_MPICXX)
# After the system's, so that nothing else comes from there.
target_compile_options(gptsmith_mpich PRIVATE -idirafter ${GPTSMITH_TEST_MPICH}/include)
set_target_properties(gptsmith_mpich PROPERTIES SKIP_BUILD_RPATH ON)
target_link_options(gptsmith_mpich PRIVATE -Wl,--as-needed,--allow-shlib-undefined,-rpath,${GPTSMITH_TEST_MPICH}/lib)
target_link_libraries(gptsmith_mpich PRIVATE ${GPTSMITH_TEST_MPICH}/lib/libmpi.so ${libraries})
