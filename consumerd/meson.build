consumerd_dependencies = [
  kernel_pmu,
  proto,
  kernel_listing,
  supervisor,
  dependency('libuv'),
  dependency('liburcu-cds'),
  dependency('liburcu-memb'),
  dependency('threads'),
]

# A static library, so that a unit test takes only what it uses, and can bring its own perf-call.c.
consumerd_library = static_library('consumerd',
  'connection.c',
  'key-list.c',
  'event-list.c',
  'peer.c',
  'read-reply.c',
  'registry.c',
  'server.c',
  'source/adopt.c',
  'source/counter.c',
  'source/extents.c',
  'source/failed.c',
  'source/legend.c',
  'source/reading.c',
  'source/segment-cells.c',
  'source/segment-keys.c',
  'source/segment-source.c',
  'sum.c',
  dependencies: consumerd_dependencies,
)

consumerd_parts = declare_dependency(
  link_with: consumerd_library,
  dependencies: consumerd_dependencies,
)

consumerd = executable('tally-consumerd', 'main.c', dependencies: consumerd_parts, install: true)
