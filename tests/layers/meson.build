test('layers', python,
  args: ['-B', files('test_layers.py')],
  suite: 'unit',
)
