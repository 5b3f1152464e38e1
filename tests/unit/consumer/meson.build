test('consumer',
  executable('consumer', 'daemon.c', 'handmade.c', 'main.c', 'segment.c',
    c_args: '-DCONSUMERD="@0@"'.format(consumerd.full_path()),
    dependencies: [check, consumerd_parts],
  ),
  depends: consumerd,
  suite: 'unit',
  timeout: 180,
)
