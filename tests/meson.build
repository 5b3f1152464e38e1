check = dependency('check')

# A last resort, in seconds. Each wait has a limit of its own, whose failure says what hung.
test_timeout = 1800

subdir('unit')
subdir('system')
subdir('api')
subdir('fuzz')
subdir('bench')
subdir('layers')
