protoc = find_program('protoc-c')

messages = []
message_headers = []
foreach name : ['attach', 'consumer', 'control', 'journal', 'tracer']
  message = custom_target(name + '.pb-c',
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
  )
  messages += message
  message_headers += message[1]
endforeach

proto = declare_dependency(
  link_with: static_library('proto',
    'cells.c',
    'frame.c',
    'frame-reader.c',
    'fd-bundle.c',
    'message.c',
    'rundir.c',
    'segment.c',
    messages,
    include_directories: public_include,
    dependencies: [base, protobuf_c],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
  sources: message_headers,
  include_directories: public_include,
  dependencies: [base, protobuf_c],
)

# Apart from the rest, because the libraries that programs link must not need libuv.
if not get_option('library_only')
  connection_dependencies = [
    proto,
    dependency('libuv'),
    dependency('liburcu').partial_dependency(compile_args: true),
  ]
  proto_connection = declare_dependency(
    link_with: static_library('connection', 'connection.c', dependencies: connection_dependencies),
    dependencies: connection_dependencies,
  )
endif
