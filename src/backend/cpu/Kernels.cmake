# kernels/ is compiled once for each instruction set, into the namespace that Highway names after it. Highway
# enables the instructions inside that namespace alone, so no shared inline function can come to use them.

# gptsmith_add_cpu_kernels(TARGET libraries...) adds every copy to TARGET.
function(gptsmith_add_cpu_kernels target)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(instruction_sets AVX2 AVX3)
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    set(instruction_sets NEON)
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernels/*.cpp)
  set(is_first ON)
  foreach(instruction_set IN LISTS instruction_sets ITEMS EMU128)
    set(name ${target}_${instruction_set})
    add_library(${name} OBJECT ${sources})
    target_link_libraries(${name} PRIVATE ${ARGN})
    # Highway distrusts its portable target under g++ 12.2, a fault that the operation suite would show.
    target_compile_definitions(${name} PRIVATE
      HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=HWY_${instruction_set} HWY_BROKEN_EMU128=0)
    if(instruction_set STREQUAL NEON)
      # Highway's vectors demand this of code that holds them, std::array included. No such instruction is used.
      target_compile_options(${name} PRIVATE -march=armv8-a+crypto)
    endif()
    # The source is the same each time, so editors and the linter are shown one copy.
    set_target_properties(${name} PROPERTIES UNITY_BUILD ON EXPORT_COMPILE_COMMANDS ${is_first})
    set(is_first OFF)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${name}>)
  endforeach()
endfunction()
