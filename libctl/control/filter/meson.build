filter_compiler_library = static_library('filter-compiler',
  'compile.c',
  'lexer.c',
  'number.c',
  'quoted.c',
  'token.c',
  dependencies: proto,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

filter_compiler = declare_dependency(link_with: filter_compiler_library, dependencies: proto)
