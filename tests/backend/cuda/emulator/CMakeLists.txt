# The CUDA back end with no NVIDIA library behind it: its host code as the program has it, and its kernels
# compiled by the host compiler.
find_package(Boost REQUIRED COMPONENTS context)

set(backend ${PROJECT_SOURCE_DIR}/src/backend/cuda)
get_target_property(kernels gptsmith_cuda_kernels GPTSMITH_INCLUDES)
get_target_property(hopper gptsmith_cuda_hopper GPTSMITH_INCLUDES)
file(CONFIGURE OUTPUT kernels.cpp CONTENT "${kernels}${hopper}")
# A misaligned 16-byte access is an error on a GPU, so it is one here.
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_OPTIONS "-fsanitize=alignment;-fsanitize-undefined-trap-on-error")

file(GLOB sources CONFIGURE_DEPENDS *.cpp ${backend}/*.cpp)
add_library(gptsmith_emulated_gpu OBJECT ${sources} ${CMAKE_CURRENT_BINARY_DIR}/kernels.cpp)
target_sources(gptsmith_emulated_gpu INTERFACE $<TARGET_OBJECTS:gptsmith_cuda_host>)
target_include_directories(gptsmith_emulated_gpu BEFORE PUBLIC shadow ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(gptsmith_emulated_gpu SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
target_compile_options(gptsmith_emulated_gpu PRIVATE -O1 PUBLIC -fno-strict-aliasing -Wno-unknown-pragmas)
target_link_libraries(gptsmith_emulated_gpu PUBLIC gptsmith_ops CUDA::toolkit Boost::context ${CMAKE_DL_LIBS})
