test('model',
  executable('model', 'contracts.c', 'fixture.c', 'main.c', 'metrics.c', 'plans.c',
    'samples.c', 'sites.c',
    dependencies: [check, sessiond_model],
  ),
  suite: 'unit',
  timeout: test_timeout,
)
