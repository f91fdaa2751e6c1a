if(NOT TARGET gptsmith_cuda_host)
  return()
endif()

add_subdirectory(emulator)

gptsmith_test(cuda gptsmith_emulated_gpu gptsmith_train gptsmith_cpu gptsmith_test_support)
# The back end looks its libraries' functions up by name.
set_target_properties(cuda_test PROPERTIES ENABLE_EXPORTS ON)
