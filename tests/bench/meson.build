# Only `ninja bench-programs` builds these.
bench_target = {'build_by_default': false, 'include_directories': root_include}
bench_programs = []

subdir('programs')
subdir('scale')

bench_programs += executable('bench', 'main.c', 'rig.c', 'work.c',
  kwargs: bench_target,
  dependencies: [tally, tally_ctl, dependency('threads')],
)

alias_target('bench-programs', sessiond, consumerd, tallyctl, bench_programs)
