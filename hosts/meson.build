host_sources = files('common/op_call.c', 'common/op_help.c', 'common/transport.c')

# A host carries the whole library inside it, and shows none of its symbols.
host_dep = declare_dependency(
  sources: host_sources,
  compile_args: quick_clearing,
  include_directories: [public_includes, include_directories('common')],
  link_with: library.get_static_lib(),
  link_args: compiler.get_supported_link_arguments('-Wl,--exclude-libs,ALL'),
  dependencies: [built_in_models_dep, library_dependencies],
)

if for_python or get_option('extension')
  subdir('python')
endif
if not for_python
  subdir('lua')
endif
