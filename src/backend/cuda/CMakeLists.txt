# The files here need no CUDA. With it, the back end is made of three folders:
#   kernels/  our own kernels
#   host/     what drives them, cuBLASLt, cuDNN and NCCL
#   nvidia/   the two files that touch NVIDIA's libraries themselves
# The tests run the first two on an emulator. Without CUDA, absent/ takes the place of all three.
gptsmith_library(cuda PUBLIC gptsmith_ops)

set(GPTSMITH_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO for where there is a GPU")
set(use_cuda ${GPTSMITH_CUDA})
if(GPTSMITH_CUDA STREQUAL "AUTO")
  set(use_cuda OFF)
  if(EXISTS /dev/nvidiactl OR EXISTS /dev/dxg)
    find_package(CUDAToolkit 13 QUIET)
    set(use_cuda ${CUDAToolkit_FOUND})
    if(NOT use_cuda)
      message(WARNING "This machine has a GPU but no CUDA toolkit 13 or newer, so only the CPU will be used.")
    endif()
  endif()
endif()

if(use_cuda)
  include(${PROJECT_SOURCE_DIR}/cmake/Cuda.cmake)
else()
  target_sources(gptsmith_cuda PRIVATE absent/absent.cpp)
endif()
