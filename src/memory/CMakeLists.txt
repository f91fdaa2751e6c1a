gptsmith_library(memory PUBLIC gptsmith_ops)
