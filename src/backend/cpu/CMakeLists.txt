find_package(hwy REQUIRED)

gptsmith_library(cpu PUBLIC gptsmith_core gptsmith_ops PRIVATE hwy::hwy)

# kernels/ is compiled once for each instruction set, into the namespace that Highway names after it. Highway
# enables the instructions inside that namespace alone, so no shared inline function can come to use them.
function(gptsmith_cpu_kernels highway_target)
  file(GLOB sources CONFIGURE_DEPENDS kernels/*.cpp)
  set(name gptsmith_cpu_${highway_target})
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PRIVATE gptsmith_core gptsmith_ops hwy::hwy)
  # Highway distrusts its portable target under g++ 12.2, which miscompiles an operation that is not used here.
  target_compile_definitions(${name} PRIVATE
    HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=HWY_${highway_target} HWY_BROKEN_EMU128=0)
  # The source is the same each time, so editors and the linter are shown one copy.
  cmake_parse_arguments(PARSE_ARGV 1 kernels "LINTED" "" "")
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON EXPORT_COMPILE_COMMANDS ${kernels_LINTED})
  target_sources(gptsmith_cpu PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  gptsmith_cpu_kernels(AVX3)
  gptsmith_cpu_kernels(AVX2 LINTED)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  gptsmith_cpu_kernels(NEON LINTED)
endif()
gptsmith_cpu_kernels(EMU128)
