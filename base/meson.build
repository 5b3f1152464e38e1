# Each layer is a static library, so that a program takes only the objects that it uses.
base = declare_dependency(
  link_with: static_library('base',
    'arena.c',
    'array.c',
    'fault.c',
    'hash-index.c',
    'log.c',
    'nearest.c',
    'read-file.c',
    'replace-file.c',
    include_directories: root_include,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
  include_directories: root_include,
)
