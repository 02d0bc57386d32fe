# Sets `output` to the SHA-256 of the content of the <`tag`> element of `html`, as C++ escapes.
function(hash_html_element html tag output)
  string(REGEX MATCH "<${tag}>(.*)</${tag}>" element "${html}")
  string(SHA256 hash "${CMAKE_MATCH_1}")
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped_hash "${hash}")
  set(${output} "${escaped_hash}" PARENT_SCOPE)
endfunction()

# Generates server/embedded_assets.h for `target` at configure time, from the files in `directory`.
function(embed_server_assets target directory)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
    ${directory}/search_page.html ${directory}/openapi.json)
  file(READ ${directory}/search_page.html search_page)
  hash_html_element("${search_page}" script script_hash)
  hash_html_element("${search_page}" style style_hash)
  file(READ ${directory}/openapi.json openapi)
  string(CONFIGURE "${openapi}" openapi @ONLY)
  configure_file(${directory}/embedded_assets.h.in generated/server/embedded_assets.h @ONLY)
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
endfunction()
