writer = executable('writer', 'writer.c',
  include_directories: root_include,
  dependencies: [tally, dependency('threads')],
)

test('consumer',
  executable('consumer', 'daemon.c', 'handmade.c', 'main.c', 'segment.c',
    'registry.c', 'rereading.c', 'rig.c', 'rotation.c', 'statistics.c', 'sum.c',
    c_args: [
      '-DCONSUMERD="@0@"'.format(consumerd.full_path()),
      '-DWRITER="@0@"'.format(writer.full_path()),
    ],
    dependencies: [check, consumerd_parts],
  ),
  depends: [consumerd, writer],
  suite: 'unit',
  timeout: test_timeout,
)
