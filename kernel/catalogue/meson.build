syscall_headers = {'native': 'asm/unistd.h'}
if host_machine.cpu_family() == 'x86_64'
  syscall_headers += {'i386': 'asm/unistd_32.h'}
endif

syscall_tables = []
foreach abi, header : syscall_headers
  syscall_tables += custom_target('syscalls-' + abi,
    output: 'syscalls-@0@.inc'.format(abi),
    command: [find_program('list-syscalls'), header, cc.cmd_array()],
    capture: true,
  )
endforeach

# Only their headers: each is loaded when it is needed.
foreach header : ['capstone/capstone.h', 'elfutils/libdw.h', 'lzma.h']
  cc.check_header(header, required: true)
endforeach

kernel_catalogue = declare_dependency(
  link_with: static_library('kernel-catalogue',
    'arm64-code.c',
    'btf-types.c',
    'call-sites.c',
    'catalogue.c',
    'clone-name.c',
    'debug-file.c',
    'debug-info.c',
    'derived-values.c',
    'derived.c',
    'dwarf-types.c',
    'elf-file.c',
    'function-glob.c',
    'function-names.c',
    'function.c',
    'go.c',
    'ifunc.c',
    'indirect-jumps.c',
    'instructions.c',
    'kernel-types.c',
    'kprobe.c',
    'parameter-places.c',
    'parameter-types.c',
    'print-format.c',
    'program-file.c',
    'reachable-code.c',
    'references.c',
    'registers.c',
    'register-uses.c',
    'result.c',
    'return-hazards.c',
    'return-sites.c',
    'semaphore.c',
    'split-units.c',
    'symbols.c',
    'syscall-names.c',
    'syscalls.c',
    'tail-calls.c',
    'tracefs-root.c',
    'tracepoints.c',
    'types.c',
    'usdt-operand.c',
    'usdt.c',
    'x86-code.c',
    syscall_tables,
    dependencies: [
      kernel_decoding,
      dependency('libbpf'),
      dependency('libelf'),
      dependency('libtraceevent', include_type: 'system'),
      dependency('libtracefs', include_type: 'system'),
      dependency('threads'),
      dependency('zlib'),
      cc.find_library('dl'),
    ],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
  dependencies: kernel_decoding,
)
