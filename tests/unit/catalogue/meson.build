test('catalogue',
  executable('catalogue', 'main.c', 'operands.c', 'syscalls.c',
    dependencies: [check, kernel_catalogue],
  ),
  suite: 'unit',
  timeout: test_timeout,
)
