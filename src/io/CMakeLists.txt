find_package(Iconv REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(icu REQUIRED IMPORTED_TARGET GLOBAL icu-i18n icu-uc)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET GLOBAL libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET GLOBAL libzstd)

gptsmith_library(io
  PUBLIC gptsmith_platform nlohmann_json::nlohmann_json
  PRIVATE Iconv::Iconv OpenSSL::Crypto PkgConfig::icu PkgConfig::xxhash PkgConfig::zstd ZLIB::ZLIB
          tomlplusplus::tomlplusplus ${CMAKE_DL_LIBS})
