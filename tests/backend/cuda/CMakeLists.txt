if(NOT TARGET gptsmith_cuda_host)
  return()
endif()
add_subdirectory(hardware)
if(NOT NCCL_INCLUDE_DIR)
  return()
endif()
add_subdirectory(emulator)

gptsmith_test(cuda gptsmith_emulated_gpu gptsmith_train gptsmith_cpu gptsmith_test_support)

# The whole program on the emulator, for tests/e2e.
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
get_target_property(libraries gptsmith LINK_LIBRARIES)
list(FILTER libraries EXCLUDE REGEX "gptsmith_cuda|CLI11")
add_executable(gptsmith_emulated $<TARGET_OBJECTS:gptsmith>)
target_link_libraries(gptsmith_emulated PRIVATE gptsmith_emulated_gpu ${libraries})

# The back end looks its libraries' functions up by name.
set_target_properties(cuda_test gptsmith_emulated PROPERTIES ENABLE_EXPORTS ON)
