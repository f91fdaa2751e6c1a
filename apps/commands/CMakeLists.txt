# The commands that the program and the Python module share.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gptsmith_commands STATIC ${sources})
target_include_directories(gptsmith_commands PUBLIC ..)
# Nothing here is hot, and the JSON library takes long to optimise. But the linker keeps the first copy of an
# inline function that it sees, so unoptimised ones from here would serve the whole program.
target_compile_options(gptsmith_commands PRIVATE -O1)
target_link_libraries(gptsmith_commands PUBLIC gptsmith_inspect gptsmith_merge)
