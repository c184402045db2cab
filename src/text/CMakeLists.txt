set(PCRE2_USE_STATIC_LIBS ON)
find_package(PCRE2 CONFIG REQUIRED COMPONENTS 8BIT)
find_package(simdjson REQUIRED)
find_package(utf8proc REQUIRED)
ingot_layer(text ingot_checkpoint)
target_link_libraries(ingot_text PRIVATE PCRE2::8BIT simdjson::simdjson utf8proc::utf8proc)

# These are far from any hot path, and are quicker to compile so.
file(GLOB cold_sources CONFIGURE_DEPENDS jinja/*.cpp grammar/schema/*.cpp)
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS "${INGOT_QUICK_COMPILE}")
