gptsmith_library(run COLD PUBLIC gptsmith_eval gptsmith_plan gptsmith_report)
