# Builds the CUDA back end. src/backend/cuda/CMakeLists.txt includes this.

find_package(CUDAToolkit 12 REQUIRED GLOBAL)
# Code for 8.0 runs on all of Ampere and Ada. For cards after Hopper, the driver compiles the code for 9.0 again.
set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "The cards to compile for")
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
enable_language(CUDA)
# CMake before 3.25.2 does not know nvcc's flag for C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

# Defines gptsmith_cuda_FOLDER. nvcc spends seconds on the headers of each unit, once for each card, so a folder
# is always one unit. A kernel that spills registers draws a warning.
function(gptsmith_kernels folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cu)
  list(TRANSFORM sources REPLACE ".+" "#include \"\\0\"\n")
  string(JOIN "" includes ${sources})
  file(CONFIGURE OUTPUT ${folder}.cu CONTENT "${includes}")
  add_library(gptsmith_cuda_${folder} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${folder}.cu)
  set_target_properties(gptsmith_cuda_${folder} PROPERTIES GPTSMITH_INCLUDES "${includes}")
  target_include_directories(gptsmith_cuda_${folder} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(gptsmith_cuda_${folder} PRIVATE --expt-relaxed-constexpr
                         -Xptxas=--warn-on-spills,--warn-on-local-memory-usage
                         $<$<BOOL:${GPTSMITH_WERROR}>:--Werror=all-warnings>)
endfunction()

gptsmith_kernels(kernels)
gptsmith_kernels(hopper)
set_target_properties(gptsmith_cuda_hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)

file(GLOB host_sources CONFIGURE_DEPENDS host/*.cpp)
add_library(gptsmith_cuda_host OBJECT ${host_sources})
# NCCL is no part of the toolkit, and one GPU does without it.
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV NCCL_HOME PATH_SUFFIXES include)
if(NCCL_INCLUDE_DIR)
  target_include_directories(gptsmith_cuda_host SYSTEM PUBLIC ${NCCL_INCLUDE_DIR})
else()
  message(WARNING "nccl.h was not found, so a run can use only one GPU. See docs/gpu.md.")
  set_source_files_properties(host/nccl_communicator.cpp host/nccl_transport.cpp PROPERTIES HEADER_FILE_ONLY ON)
  target_sources(gptsmith_cuda_host PRIVATE absent/no_nccl.cpp)
endif()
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

foreach(folder kernels hopper host nvidia)
  target_sources(gptsmith_cuda PRIVATE $<TARGET_OBJECTS:gptsmith_cuda_${folder}>)
endforeach()
target_link_libraries(gptsmith_cuda PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
