# The files here need no CUDA. With it, the back end is made of four folders:
#   kernels/  our own kernels, for every card
#   hopper/   faster ones for the H100 and H200
#   host/     what drives them, cuBLASLt, cuDNN and NCCL
#   nvidia/   the two files that touch NVIDIA's libraries themselves
# The tests run the first three on an emulator. Without CUDA, absent/ takes the place of all four.
gptsmith_library(cuda PUBLIC gptsmith_ops)

set(GPTSMITH_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO for where there is a GPU")
set(use_cuda ${GPTSMITH_CUDA})
if(GPTSMITH_CUDA STREQUAL "AUTO")
  set(use_cuda OFF)
  if(EXISTS /dev/nvidiactl OR EXISTS /dev/dxg)
    find_package(CUDAToolkit 12 QUIET)
    set(use_cuda ${CUDAToolkit_FOUND})
    if(use_cuda)
      set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "The cards to compile for")
    else()
      message(WARNING "This machine has a GPU but no CUDA toolkit 12 or newer, so only the CPU will be used.")
    endif()
  endif()
endif()

if(use_cuda)
  include(${PROJECT_SOURCE_DIR}/cmake/Cuda.cmake)
else()
  target_sources(gptsmith_cuda PRIVATE absent/no_cuda.cpp absent/no_nccl.cpp)
endif()
