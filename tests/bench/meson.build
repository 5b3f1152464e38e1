executable('bench',
  'main.c',
  'rig.c',
  'work.c',
  dependencies: [tally, tally_ctl, dependency('threads')],
  include_directories: root_include,
)
