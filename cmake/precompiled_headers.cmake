# Parsing these headers takes over half of a typical file's compile time.
function(precompile_common_headers target)
  set(headers algorithm chrono filesystem functional map memory mutex optional ranges set span
    stop_token string thread unordered_map variant vector fmt/format.h ${ARGN})
  list(TRANSFORM headers PREPEND "$<$<COMPILE_LANGUAGE:CXX>:<")
  list(TRANSFORM headers APPEND "$<ANGLE-R>>")
  target_precompile_headers(${target} PRIVATE ${headers})
endfunction()
