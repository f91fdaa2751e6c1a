find_package(CLI11 REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(gptsmith ${sources})
set_target_properties(gptsmith PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS GPTSMITH_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and CLI11 and the JSON library take long to optimise.
target_compile_options(gptsmith PRIVATE -O0)
target_link_libraries(gptsmith PRIVATE CLI11::CLI11 PkgConfig::libedit)
foreach(layer IN LISTS GPTSMITH_LAYERS)
  get_filename_component(name ${layer} NAME)
  target_link_libraries(gptsmith PRIVATE $<TARGET_NAME_IF_EXISTS:gptsmith_${name}>)
endforeach()
