test_programs = [
  executable('workload', 'workload.c',
    include_directories: root_include,
    dependencies: [tally, dependency('threads')],
  ),
]
