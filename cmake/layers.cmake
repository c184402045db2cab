# ingot_layer(NAME LIBRARIES...) makes the library ingot_NAME from the sources under the current folder.
function(ingot_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(ingot_${name} STATIC ${sources})
  target_include_directories(ingot_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(ingot_${name} PUBLIC ${ARGN})
  set_property(GLOBAL APPEND PROPERTY INGOT_LAYERS ingot_${name})
endfunction()

# ingot_embed(TARGET FUNCTION PATTERNS...) puts text files in the binary, and defines
# `std::span<const EmbeddedFile> ingot::FUNCTION()` to list them. See src/base/embedded_file.h.
function(ingot_embed target function)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
  add_custom_command(
    OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DFUNCTION=${function} -DOUTPUT=${source} -P
            ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${files} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    VERBATIM)
  target_sources(${target} PRIVATE ${source})
endfunction()
