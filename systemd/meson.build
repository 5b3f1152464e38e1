# Always lib/, whatever libdir is: systemd looks in /usr/lib and /usr/local/lib.
configure_file(
  input: 'sessiond.service.in',
  output: 'sessiond.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system',
)

install_data('tally.sysusers', rename: 'tally.conf', install_dir: 'lib/sysusers.d')
