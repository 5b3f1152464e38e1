# Always lib/, whatever libdir is: systemd looks in /usr/lib and /usr/local/lib.
foreach unit : ['sessiond.service', 'tally-serve.service']
  configure_file(
    input: unit + '.in',
    output: unit,
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: 'lib/systemd/system',
  )
endforeach

install_data('tally.sysusers', rename: 'tally.conf', install_dir: 'lib/sysusers.d')
