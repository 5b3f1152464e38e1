catalogue_libraries = [proto]

kernel_catalogue = declare_dependency(
  link_with: static_library('kernel-catalogue',
    'tracefs-root.c',
    dependencies: catalogue_libraries,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
  dependencies: proto,
)
