find_package(fmt REQUIRED)
# Not every standard library has from_chars for a double.
find_path(FAST_FLOAT_INCLUDE_DIR fast_float/fast_float.h REQUIRED)
find_package(Threads REQUIRED)

gptsmith_library(core PUBLIC fmt::fmt Threads::Threads)
target_include_directories(gptsmith_core SYSTEM PRIVATE ${FAST_FLOAT_INCLUDE_DIR})
