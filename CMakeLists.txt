cmake_minimum_required(VERSION 3.25)
project(gptsmith VERSION 0.1.0 LANGUAGES CXX)

option(GPTSMITH_TESTS "Build the tests" OFF)
option(GPTSMITH_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(GPTSMITH_WERROR "Treat compiler warnings as errors" OFF)
set(GPTSMITH_PYTHON "" CACHE FILEPATH "A Python that has nanobind, to build the module for")

include(cmake/Compiler.cmake)
include(cmake/Targets.cmake)
find_package(PkgConfig REQUIRED)

# A folder may include only those before it. docs/architecture.md says what each holds.
set(GPTSMITH_LAYERS
    core platform io hub ops memory backend/cpu backend/cuda comm runtime text model formats data corpus
    infer eval merge train plan checkpoint report run inspect api)

foreach(layer IN LISTS GPTSMITH_LAYERS)
  add_subdirectory(src/${layer})
endforeach()
add_subdirectory(apps/commands)
add_subdirectory(apps/cli)
if(SKBUILD OR GPTSMITH_PYTHON)
  add_subdirectory(python)
endif()

include(cmake/Install.cmake)

if(GPTSMITH_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
