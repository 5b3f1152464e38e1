test('filter',
  executable('filter',
    'filter-binding.c',
    'filter-errors.c',
    'filter-fixture.c',
    'filter-language.c',
    'filter-main.c',
    'filter-memory.c',
    'filter-property.c',
    'filter-reference.c',
    'filter-verifier.c',
    dependencies: [check, filter_compiler],
    link_args: ['-Wl,--wrap=malloc,--wrap=calloc,--wrap=newlocale'],
  ),
  suite: 'unit',
  timeout: 180,
)
subdir('bpf')
subdir('catalogue')
subdir('consumer')
subdir('model')
subdir('pmu')
