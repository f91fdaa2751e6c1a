find_package(GTest REQUIRED)
include(GoogleTest)

foreach(folder support faults ${GPTSMITH_LAYERS} cli cluster fuzz peers)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
