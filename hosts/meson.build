host_sources = files('common/op_call.c', 'common/transport.c')
host_includes = include_directories('common')

# A host carries the whole library inside it, and shows none of its symbols.
embedded_dep = declare_dependency(
  include_directories: public_includes,
  link_with: library.get_static_lib(),
  dependencies: library_dependencies,
)
hide_embedded = compiler.get_supported_link_arguments('-Wl,--exclude-libs,ALL')

if for_python
  subdir('python')
else
  subdir('lua')
endif
