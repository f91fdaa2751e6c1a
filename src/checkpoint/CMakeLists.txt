find_package(simdjson REQUIRED)

gptsmith_library(checkpoint PUBLIC gptsmith_model PRIVATE simdjson::simdjson)
