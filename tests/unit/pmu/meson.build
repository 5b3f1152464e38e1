# Linked statically, so that pretended.c takes the place of perf-call.c.
test('pmu',
  executable('pmu', 'names.c', 'pretended.c', 'process.c', 'source.c', 'spelling.c',
    dependencies: [check, consumerd_parts],
  ),
  suite: 'unit',
  timeout: test_timeout,
)

test('pmu-context',
  executable('pmu-context', 'context.c', 'pretended.c',
    objects: libtally_ctl.extract_all_objects(recursive: false),
    dependencies: [check, rules, kernel_listing, kernel_pmu, zlib],
  ),
  suite: 'unit',
  timeout: test_timeout,
)
