find_package(OpenSSL REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET GLOBAL libisal)

gptsmith_library(report COLD PUBLIC gptsmith_checkpoint PRIVATE OpenSSL::Crypto PkgConfig::isal)
target_include_directories(gptsmith_report SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
