gptsmith_library(test_support PUBLIC gptsmith_ops)
target_include_directories(gptsmith_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(gptsmith_test_support PRIVATE -O1)
