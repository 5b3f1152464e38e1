check = dependency('check')

subdir('unit')
subdir('system')
subdir('api')
subdir('fuzz')
subdir('bench')
subdir('layers')
