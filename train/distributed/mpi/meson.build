mpi = dependency('mpi-c', 'ompi-c', 'mpich', required: get_option('mpi'), include_type: 'system')
if not mpi.found()
  subdir_done()
endif

mpi_settings = {
  'sources': files('transport.c'),
  'include_directories': public_includes,
  'dependencies': [mpi, threads],
  'gnu_symbol_visibility': 'hidden',
  'install': true,
}
if for_python # which builds it into its own package
  subdir_done()
endif

mpi_library = shared_library(
  'ebbgrad-mpi',
  version: meson.project_version(),
  soversion: soversion,
  kwargs: mpi_settings,
)
install_headers('ebbgrad_mpi.h')
pkgconfig.generate(mpi_library, description: 'Connects the ranks of ebbgrad by MPI', requires: library)
ebbgrad_mpi_dep = declare_dependency(
  include_directories: include_directories('.'),
  link_with: mpi_library,
  dependencies: ebbgrad_dep,
)
meson.override_dependency('ebbgrad-mpi', ebbgrad_mpi_dep)
