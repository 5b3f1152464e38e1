test('pmu',
  executable('pmu', 'names.c', 'pretended.c', 'source.c', 'spelling.c',
    dependencies: [check, consumerd_parts],
  ),
  suite: 'unit',
  timeout: 180,
)
