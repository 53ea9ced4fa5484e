# Defines the targets rcc::compiler and rcc::runtime. Neither library needs the other.
get_filename_component(_rcc_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

function(_rcc_import part library)
  if(NOT TARGET rcc::${part})
    add_library(rcc::${part} SHARED IMPORTED)
    set_target_properties(rcc::${part} PROPERTIES
      IMPORTED_LOCATION "${_rcc_prefix}/lib/lib${library}.so"
      IMPORTED_NO_SONAME TRUE
      INTERFACE_INCLUDE_DIRECTORIES "${_rcc_prefix}/include")
  endif()
endfunction()

_rcc_import(compiler rcc_compile)
_rcc_import(runtime rcc_rt)
unset(_rcc_prefix)
