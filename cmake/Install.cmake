# What `cmake --install`, CPack and pip install.

set(modules lib/gptsmith)
if(SKBUILD)
  # The program lies in the Python package, and pip writes a script that starts it. Data goes to PREFIX.
  install(TARGETS gptsmith RUNTIME DESTINATION gptsmith)
  set(modules gptsmith)
  set(prefix ${SKBUILD_DATA_DIR}/)
else()
  install(TARGETS gptsmith RUNTIME DESTINATION bin)

  # The library, for find_package(gptsmith). Any later version serves a program that asks for an earlier one.
  include(CMakePackageConfigHelpers)
  write_basic_package_version_file(gptsmithConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  install(TARGETS gptsmith_api EXPORT gptsmithConfig LIBRARY DESTINATION lib)
  install(DIRECTORY include/gptsmith DESTINATION include)
  install(EXPORT gptsmithConfig NAMESPACE gptsmith:: DESTINATION lib/cmake/gptsmith)
  install(FILES ${PROJECT_BINARY_DIR}/gptsmithConfigVersion.cmake DESTINATION lib/cmake/gptsmith)
endif()
# Libraries outside the loader's path, such as a cluster's MPI, stay where they are.
set_target_properties(gptsmith gptsmith_api PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

if(TARGET gptsmith_parquet)
  install(TARGETS gptsmith_parquet LIBRARY DESTINATION ${modules})
  get_target_property(arrow_files gptsmith_parquet GPTSMITH_BUNDLED_FILES)
  if(arrow_files)
    install(FILES ${arrow_files} DESTINATION ${modules})
    set_target_properties(gptsmith_parquet PROPERTIES INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
  else()
    set_target_properties(gptsmith_parquet PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endif()

install(DIRECTORY recipes DESTINATION ${prefix}share/gptsmith)
install(DIRECTORY docs DESTINATION ${prefix}share/doc/gptsmith)
install(FILES README.md LICENSE DESTINATION ${prefix}share/doc/gptsmith)

# Both shells load these on first use, and the program then gives its current flags.
file(CONFIGURE OUTPUT completions/gptsmith CONTENT "source <(gptsmith completion bash)\n")
file(CONFIGURE OUTPUT completions/gptsmith.fish CONTENT "gptsmith completion fish | source\n")
install(FILES ${PROJECT_BINARY_DIR}/completions/gptsmith DESTINATION ${prefix}share/bash-completion/completions)
install(FILES ${PROJECT_BINARY_DIR}/completions/gptsmith.fish DESTINATION ${prefix}share/fish/vendor_completions.d)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The gptsmith maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Train, fine-tune and evaluate small language models")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "One program that prepares text, plans memory, trains and resumes exactly.")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS openmpi-bin)
set(CPACK_STRIP_FILES ON)
include(CPack)
