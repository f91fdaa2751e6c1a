add_executable(gpu_suite gpu_suite.cpp)
set_target_properties(gpu_suite PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_options(gpu_suite PRIVATE -O0)
target_link_libraries(gpu_suite PRIVATE gptsmith_cuda gptsmith_test_support)
