kernel_listing = declare_dependency(
  link_with: static_library('kernel-listing',
    'listing.c',
    dependencies: [kernel_catalogue, kernel_pmu],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
  dependencies: [kernel_catalogue, kernel_pmu],
)
