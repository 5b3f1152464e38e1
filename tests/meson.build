check = dependency('check')

subdir('unit')
subdir('system')
subdir('bench')
