find_package(hwy REQUIRED)
include(Kernels.cmake)

gptsmith_library(cpu PUBLIC gptsmith_core gptsmith_ops)
gptsmith_add_cpu_kernels(gptsmith_cpu gptsmith_core hwy::hwy)
