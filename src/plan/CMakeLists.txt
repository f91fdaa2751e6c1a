gptsmith_library(plan COLD PUBLIC gptsmith_train)
