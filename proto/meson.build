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

# A static library, so that each program takes only the objects it uses.
proto_library = static_library('proto',
  'boot-id.c',
  'field.c',
  'filter-bind.c',
  'filter-evaluate.c',
  'filter-lower.c',
  'filter-program.c',
  'filter-special.c',
  'frame.c',
  'key-template.c',
  'log.c',
  'nearest.c',
  'parcel.c',
  'pattern.c',
  'probe-location.c',
  'replace-file.c',
  'rundir.c',
  'segment.c',
  messages,
  include_directories: [root_include, public_include],
  dependencies: protobuf_c,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

proto = declare_dependency(
  link_with: proto_library,
  sources: message_headers,
  include_directories: [root_include, public_include],
  dependencies: protobuf_c,
)
