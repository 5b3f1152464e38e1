empty = shared_library('empty', 'empty.c', build_by_default: false)

bench_programs += [
  executable('children', 'children.c', kwargs: bench_target, dependencies: tally),
  executable('twin-linked', 'twin.c', kwargs: bench_target, dependencies: tally),
  # The others search a run path, as installed programs do not; so this one has to as well.
  executable('twin-unlinked', 'twin.c', kwargs: bench_target, c_args: '-DUNLINKED',
    build_rpath: '$ORIGIN',
  ),
  executable('twin-empty', 'twin.c', kwargs: bench_target, link_with: empty,
    c_args: ['-DUNLINKED', '-DWITH_EMPTY'],
  ),
]
