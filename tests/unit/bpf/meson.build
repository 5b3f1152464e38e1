test('bpf',
  executable('bpf', 'filters.c', '../filter-fixture.c', '../filter-reference.c',
    dependencies: [check, consumerd_parts, rules],
  ),
  suite: 'unit',
  timeout: test_timeout,
)
