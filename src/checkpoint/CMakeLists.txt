find_package(simdjson REQUIRED)

gptsmith_library(checkpoint COLD PUBLIC gptsmith_formats PRIVATE simdjson::simdjson)
