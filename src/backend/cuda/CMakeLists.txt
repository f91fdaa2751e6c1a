gptsmith_library(cuda PUBLIC gptsmith_ops)
target_sources(gptsmith_cuda PRIVATE absent/absent.cpp)
