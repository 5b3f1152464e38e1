supervisor_dependencies = [base, dependency('libsystemd'), dependency('libuv')]

supervisor = declare_dependency(
  link_with: static_library('supervisor', 'supervisor.c', dependencies: supervisor_dependencies),
  dependencies: supervisor_dependencies,
)
