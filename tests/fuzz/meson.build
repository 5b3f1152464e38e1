# In a build that is instrumented for libFuzzer, each target is a fuzzer. In any other it replays
# its corpus, as a test.
fuzzing = get_option('c_args').contains('-fsanitize=fuzzer-no-link')

fuzz_support = static_library('fuzz-support',
  'support/capture.c',
  'support/fuzz.c',
  'support/parts.c',
  'support/segment-file.c',
  'support/talk.c',
  dependencies: rules,
)
fuzz_driver = static_library('fuzz-driver',
  fuzzing ? 'support/mutator.c' : 'support/replay.c',
  dependencies: rules,
)

# As archives, the programs give a target what it uses and not their main().
sessiond_parts = declare_dependency(
  link_with: static_library('sessiond-parts',
    objects: sessiond.extract_all_objects(recursive: false),
  ),
  dependencies: sessiond_dependencies,
)
tallyctl_parts = declare_dependency(
  link_with: static_library('tallyctl-parts',
    objects: tallyctl.extract_all_objects(recursive: false),
  ),
  dependencies: tallyctl_dependencies,
)

pretend_kernel = declare_dependency(
  sources: 'support/pretend-kernel.c',
  compile_args: '-DPRETEND_ROOT="@0@/support/pretend-root"'.format(meson.current_source_dir()),
  link_args: '-Wl,--wrap=catalogue_select',
  dependencies: [kernel_catalogue, kernel_pmu],
)
pretend_consumerd = executable('pretend-consumerd',
  objects: consumerd.extract_all_objects(recursive: false),
  dependencies: [consumerd_parts, pretend_kernel],
)
filter_checks = declare_dependency(
  link_with: static_library('filter-checks',
    'support/bpf-machine.c',
    'support/filter-check-bound.c',
    'support/filter-check-bpf.c',
    'support/filter-meaning.c',
    dependencies: consumerd_parts,
  ),
  link_args: '-Wl,--wrap=emit_context',
  dependencies: [consumerd_parts, rules],
)
live_daemon = declare_dependency(
  link_with: static_library('live-daemon',
    'support/live-daemon.c',
    objects: libtally_ctl.extract_objects('map/verify.c'),
    c_args: '-DPRETEND_CONSUMERD="@0@"'.format(pretend_consumerd.full_path()),
    dependencies: sessiond_parts,
  ),
  dependencies: [sessiond_parts, dependency('threads')],
)

# Each is targets/NAME.c and corpus/NAME/. An input that has parts gets their mutator.
fuzz_targets = {
  'configuration': {'uses': tallyctl_parts},
  'consumerd': {'uses': [consumerd_parts, pretend_kernel], 'has_parts': true},
  'filter-program': {'uses': filter_checks},
  'filter-text': {'uses': filter_checks},
  'journal': {'uses': sessiond_journal, 'has_parts': true},
  'key-template': {'uses': rules},
  'pmu-spelling': {'uses': pretend_kernel},
  'probe-location': {'uses': rules},
  'program-file': {'uses': kernel_catalogue},
  'segment': {'uses': consumerd_parts, 'has_parts': true},
  'sessiond': {'uses': live_daemon, 'has_parts': true},
  'snapshot': {'uses': [tallyctl_parts, zlib], 'has_parts': true},
  'usdt-operand': {'uses': kernel_catalogue},
}

fuzz_programs = [pretend_consumerd]
foreach name, target : fuzz_targets
  program = executable(name, 'targets' / name + '.c',
    link_whole: not fuzzing or target.get('has_parts', false) ? fuzz_driver : [],
    link_with: fuzz_support,
    link_args: fuzzing ? '-fsanitize=fuzzer' : [],
    dependencies: [target['uses'], rules],
  )
  fuzz_programs += program
  test('corpus-' + name, program,
    args: (fuzzing ? ['-runs=0'] : []) + [meson.current_source_dir() / 'corpus' / name],
    depends: pretend_consumerd,
    suite: 'fuzz',
    timeout: test_timeout,
  )
endforeach
alias_target('fuzz-programs', fuzz_programs)
