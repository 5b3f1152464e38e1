prometheus_messages = custom_target('prometheus.pb-c',
  input: 'prometheus.proto',
  output: ['prometheus.pb-c.c', 'prometheus.pb-c.h'],
  command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)
