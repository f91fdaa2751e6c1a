find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

gptsmith_library(core PUBLIC fmt::fmt Threads::Threads)
