find_package(simdjson REQUIRED)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

gptsmith_library(text
  PUBLIC gptsmith_hub
  PRIVATE PkgConfig::icu PkgConfig::pcre2 PkgConfig::utf8proc simdjson::simdjson)
