protoc = find_program('protoc-c')

messages = {}
foreach name : ['attach', 'consumer', 'control', 'journal', 'tracer']
  messages += {name: custom_target(name + '.pb-c',
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
  )}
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
  messages['attach'],
  messages['consumer'],
  messages['control'],
  messages['tracer'],
  messages['journal'],
  include_directories: [root_include, public_include],
  dependencies: protobuf_c,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

proto = declare_dependency(
  link_with: proto_library,
  sources: [messages['attach'][1], messages['consumer'][1], messages['control'][1],
    messages['tracer'][1],
            messages['journal'][1]],
  include_directories: [root_include, public_include],
  dependencies: protobuf_c,
)
