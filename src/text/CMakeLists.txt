set(PCRE2_USE_STATIC_LIBS ON)
find_package(PCRE2 CONFIG REQUIRED COMPONENTS 8BIT)
find_package(simdjson REQUIRED)
find_package(utf8proc REQUIRED)
ingot_layer(text ingot_checkpoint)
target_link_libraries(ingot_text PRIVATE PCRE2::8BIT simdjson::simdjson utf8proc::utf8proc)

# The interpreter is far from any hot path, and is quicker to compile so.
file(GLOB jinja_sources CONFIGURE_DEPENDS jinja/*.cpp)
set_source_files_properties(${jinja_sources} PROPERTIES COMPILE_OPTIONS "${INGOT_QUICK_COMPILE}")
