# Builds the CUDA back end. src/backend/cuda/CMakeLists.txt includes this.

find_package(CUDAToolkit 13 REQUIRED GLOBAL)
set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "The cards to compile for")
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
enable_language(CUDA)
# CMake before 3.25.2 does not know nvcc's flag for C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

# nvcc spends seconds on the headers of each unit, once for each card, so all the kernels make one unit.
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cu)
list(TRANSFORM kernel_sources REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" all_kernels ${kernel_sources})
file(CONFIGURE OUTPUT kernels.cu CONTENT "${all_kernels}")
add_library(gptsmith_cuda_kernels OBJECT ${CMAKE_CURRENT_BINARY_DIR}/kernels.cu)
set_target_properties(gptsmith_cuda_kernels PROPERTIES GPTSMITH_PORTABLE_KERNELS "${all_kernels}")
target_include_directories(gptsmith_cuda_kernels PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(gptsmith_cuda_kernels PRIVATE --expt-relaxed-constexpr
                       -Xptxas=--warn-on-spills,--warn-on-local-memory-usage
                       $<$<BOOL:${GPTSMITH_WERROR}>:--Werror=all-warnings>)

file(GLOB host_sources CONFIGURE_DEPENDS host/*.cpp)
add_library(gptsmith_cuda_host OBJECT ${host_sources})
target_link_libraries(gptsmith_cuda_host PUBLIC gptsmith_ops CUDA::toolkit)

add_library(gptsmith_cuda_nvidia OBJECT nvidia/shared_library.cpp nvidia/cudnn_graph.cpp)
target_link_libraries(gptsmith_cuda_nvidia PRIVATE gptsmith_core CUDA::toolkit)
target_compile_definitions(gptsmith_cuda_nvidia PRIVATE GPTSMITH_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
target_compile_options(gptsmith_cuda_nvidia PRIVATE -O0)

find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
# `tools/environment cudnn` installs the front end.
set(places $ENV{GPTSMITH_CACHE} $ENV{XDG_CACHE_HOME}/gptsmith $ENV{HOME}/.cache/gptsmith)
list(TRANSFORM places APPEND /environments/cudnn/lib/python3*/site-packages/include)
file(GLOB wheels ${places})
find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h HINTS ${wheels})
if(CUDNN_INCLUDE_DIR AND CUDNN_FRONTEND_INCLUDE_DIR)
  target_include_directories(gptsmith_cuda_nvidia SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR} ${CUDNN_FRONTEND_INCLUDE_DIR})
  target_compile_definitions(gptsmith_cuda_nvidia PRIVATE GPTSMITH_HAS_CUDNN CUDNN_FRONTEND_SKIP_JSON_LIB
                             NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING)
else()
  message(WARNING "cudnn.h or cudnn_frontend.h was not found, so attention will be slower. See docs/gpu.md.")
endif()

target_sources(gptsmith_cuda PRIVATE $<TARGET_OBJECTS:gptsmith_cuda_kernels> $<TARGET_OBJECTS:gptsmith_cuda_host>
               $<TARGET_OBJECTS:gptsmith_cuda_nvidia>)
target_link_libraries(gptsmith_cuda PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
