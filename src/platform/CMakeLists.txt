# The headers here say what the rest needs of an operating system. linux/ and macos/ each provide it.
gptsmith_library(platform PUBLIC gptsmith_core PRIVATE ${CMAKE_DL_LIBS})
include(System.cmake)
target_sources(gptsmith_platform PRIVATE ${system_sources})
