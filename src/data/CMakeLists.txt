find_package(simdjson REQUIRED)

gptsmith_library(data PUBLIC gptsmith_text PRIVATE simdjson::simdjson)

add_subdirectory(parquet)
