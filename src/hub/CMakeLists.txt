find_package(CURL REQUIRED)

gptsmith_library(hub COLD PUBLIC gptsmith_io PRIVATE CURL::libcurl)
