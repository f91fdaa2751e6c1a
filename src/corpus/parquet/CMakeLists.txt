# Apache Arrow comes from the system if it is there, and otherwise from Apache's pyarrow wheel, which holds
# the C++ headers and libraries. `tools/environment arrow` installs that; PYARROW_DIR names another copy.
find_package(Parquet CONFIG QUIET)
if(Parquet_FOUND AND Parquet_VERSION VERSION_GREATER_EQUAL 23)
  set(arrow_libraries Parquet::parquet_shared)
else()
  set(places $ENV{GPTSMITH_CACHE} $ENV{XDG_CACHE_HOME}/gptsmith $ENV{HOME}/.cache/gptsmith)
  list(TRANSFORM places APPEND /environments/arrow/lib/python3*/site-packages/pyarrow)
  file(GLOB wheels ${places})
  if(SKBUILD)
    set(wheels ${CMAKE_PREFIX_PATH})  # pip has installed it for this build.
    list(TRANSFORM wheels APPEND /pyarrow)
  endif()
  find_path(PYARROW_DIR include/parquet/arrow/reader.h HINTS ${wheels} NO_DEFAULT_PATH)
  if(NOT EXISTS ${PYARROW_DIR})
    message(WARNING "Apache Arrow was not found, so Parquet files cannot be read. Run: tools/environment arrow")
    return()
  endif()
  file(GLOB arrow_libraries ${PYARROW_DIR}/libparquet.so.* ${PYARROW_DIR}/libarrow.so.*
       ${PYARROW_DIR}/libparquet.*.dylib ${PYARROW_DIR}/libarrow.*.dylib)
  file(GLOB_RECURSE notices ${PYARROW_DIR}-*.dist-info/LICENSE.txt ${PYARROW_DIR}-*.dist-info/NOTICE.txt)
  set(bundled ${arrow_libraries} ${notices})
  include_directories(SYSTEM ${PYARROW_DIR}/include)
endif()

add_library(gptsmith_parquet MODULE arrow_table.cpp)
set_target_properties(gptsmith_parquet PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                      GPTSMITH_BUNDLED_FILES "${bundled}")
target_include_directories(gptsmith_parquet PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(gptsmith_parquet PRIVATE ${arrow_libraries})
# The time goes inside Arrow.
target_compile_options(gptsmith_parquet PRIVATE -O0)
