# Each folder is one target, made of the .cpp files in it.

# gptsmith_library(NAME [COLD] [PUBLIC targets...] [PRIVATE targets...]) defines gptsmith_NAME.
# A COLD folder has no loop over weights or tokens, and is optimised less, which shortens the build. It is not
# left unoptimised, because the linker may take its copy of an inline function for the whole program.
function(gptsmith_library name)
  cmake_parse_arguments(PARSE_ARGV 1 link "COLD" "" "PUBLIC;PRIVATE")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(gptsmith_${name} STATIC ${sources})
  if(link_COLD AND NOT GPTSMITH_SANITIZE)
    target_compile_options(gptsmith_${name} PRIVATE -O1)
  endif()
  target_include_directories(gptsmith_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(gptsmith_${name} PUBLIC ${link_PUBLIC} PRIVATE ${link_PRIVATE})
endfunction()

# A shared object exports nothing of the static libraries in it. macOS needs no such care, because there each
# symbol is bound to the library that it came from.
function(gptsmith_hide_libraries target)
  target_link_options(${target} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
endfunction()

# gptsmith_test(NAME targets...) defines the GoogleTest program NAME_test.
function(gptsmith_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  # Test bodies take longer to optimise than to run.
  target_compile_options(${name}_test PRIVATE -O0)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST PROPERTIES LABELS ${name})
endfunction()
