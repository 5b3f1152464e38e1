# linked.c and cxx/ are built by the tests themselves, with each compiler.
test_programs = [
  executable('workload', 'workload.c', 'steps-events.c', 'steps-flow.c', 'steps-host.c',
    include_directories: root_include,
    dependencies: [tally, dependency('dl'), dependency('threads')],
  ),
  executable('edges', 'edges.c', dependencies: tally),
  executable('requests', 'requests.c', dependencies: tally),
  shared_module('plugin', 'plugin.c', include_directories: root_include, dependencies: tally),
]
