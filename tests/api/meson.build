wrapped = []
foreach name : ['malloc', 'calloc', 'realloc', 'reallocarray', 'strdup', 'strndup']
  wrapped += '-Wl,--wrap=' + name
endforeach

# From the libraries' objects, because --wrap does not reach into a shared library.
api = executable('api',
  'configurations.c',
  'distributions.c',
  'fixture.c',
  'handles.c',
  'kernel-rules.c',
  'large.c',
  'lttng.c',
  'main.c',
  'maps.c',
  'memory.c',
  'metrics.c',
  'notifications.c',
  'peer.c',
  'pmu.c',
  'protocol.c',
  'sessions.c',
  'snapshots.c',
  'totals.c',
  'triggers.c',
  'vectors.c',
  objects: [
    libtally_ctl.extract_all_objects(recursive: false),
    libtally_lttng.extract_all_objects(recursive: false),
  ],
  include_directories: lttng_include,
  dependencies: [check, rules, kernel_listing, kernel_pmu, libm, tally, zlib, dependency('threads')],
  c_args: [
    '-DTEST_BUILD="@0@"'.format(meson.project_build_root()),
    '-DTEST_DATA="@0@"'.format(meson.current_source_dir() / 'data'),
  ],
  link_args: wrapped,
)

broken_libraries = shared_module('broken-libraries', 'broken-libraries.c')

test('api', api,
  depends: [broken_libraries, sessiond, consumerd],
  priority: 1,
  suite: 'api',
  timeout: test_timeout,
)

test('interface', python,
  args: [files('../system/tap.py'), 'test_interface'],
  env: {
    'PYTHONPATH': meson.current_source_dir(),
    'TALLY_TEST_BUILD': meson.project_build_root(),
    'TALLY_TEST_SANITIZERS': sanitizers == 'none' ? '' : sanitizers,
  },
  depends: [libtally_lttng, sessiond, consumerd, tallyctl],
  protocol: 'tap',
  suite: 'api',
  timeout: test_timeout,
)
