subdir('event')
if not get_option('library_only')
  subdir('control')
endif
