bench_programs += executable('crowd', 'crowd.c', kwargs: bench_target, dependencies: tally)

# These take long to compile, so scenes.py asks for them when it needs them. They time the
# planning and not the sites, which are not optimized.
foreach count : ['1000', '10000']
  executable('sites-' + count, 'sites.c',
    kwargs: bench_target,
    c_args: '-DSITES=' + count,
    dependencies: tally,
    override_options: ['optimization=0', 'debug=false'],
  )
endforeach
