# libgptsmith.so: all the folders before this one, behind include/gptsmith and nothing else.
add_library(gptsmith_api SHARED api.cpp)
target_include_directories(gptsmith_api PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(gptsmith_api PUBLIC cxx_std_20)
target_link_libraries(gptsmith_api PRIVATE gptsmith_run)
gptsmith_hide_libraries(gptsmith_api)
set_target_properties(gptsmith_api PROPERTIES
  OUTPUT_NAME gptsmith EXPORT_NAME gptsmith SOVERSION ${PROJECT_VERSION} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON UNITY_BUILD OFF)
