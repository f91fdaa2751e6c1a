# The package, which lies ready to import in the build folder's python/.
if(GPTSMITH_PYTHON)
  set(Python_EXECUTABLE ${GPTSMITH_PYTHON})
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# It has the stable ABI from Python 3.12 on.
file(GLOB sources CONFIGURE_DEPENDS core/*.cpp)
nanobind_add_module(gptsmith_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN gptsmith ${sources})
get_target_property(nanobind_library gptsmith_python LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_compile_options(${nanobind_library} PRIVATE -w)
set_target_properties(${nanobind_library} PROPERTIES UNITY_BUILD OFF)

set(package ${CMAKE_CURRENT_BINARY_DIR}/gptsmith)
set_target_properties(gptsmith_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
target_include_directories(gptsmith_python PRIVATE ..)
target_compile_options(gptsmith_python PRIVATE -O1)  # As for the commands.
target_link_libraries(gptsmith_python PRIVATE gptsmith_commands)
# Nothing of ours can then clash with another module's libraries.
gptsmith_hide_libraries(gptsmith_python)
# A RUNPATH would hide the interpreter's own libraries, as conda has, and so mix two versions of OpenSSL.
target_link_options(gptsmith_python PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--disable-new-dtags>)

file(GLOB python_files CONFIGURE_DEPENDS gptsmith/*.py gptsmith/*.pyi gptsmith/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(file IN LISTS python_files ITEMS ${PROJECT_BINARY_DIR}/gptsmith ${PROJECT_BINARY_DIR}/libgptsmith_parquet.so)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

add_custom_command(OUTPUT ${package}/_commands.pyi
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/write_stubs.py ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS gptsmith_python write_stubs.py ${python_files})
add_custom_target(gptsmith_package ALL DEPENDS ${package}/_commands.pyi gptsmith)

if(SKBUILD)
  set_target_properties(gptsmith_python PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS gptsmith_python LIBRARY DESTINATION gptsmith)
  install(FILES ${python_files} ${package}/_commands.pyi DESTINATION gptsmith)
endif()
