check = dependency('check')

subdir('unit')
subdir('system')
subdir('api')
subdir('bench')
