gptsmith_library(model PUBLIC gptsmith_io gptsmith_memory $<TARGET_NAME_IF_EXISTS:gptsmith_text>)
