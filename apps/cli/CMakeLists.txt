find_package(CLI11 REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(gptsmith ${sources})
set_target_properties(gptsmith PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_options(gptsmith PRIVATE -O1)  # As for the commands.
target_link_libraries(gptsmith PRIVATE gptsmith_commands CLI11::CLI11 PkgConfig::libedit)
if(TARGET gptsmith_parquet)
  add_dependencies(gptsmith gptsmith_parquet)
endif()
