python = import('python').find_installation(pure: false)
has_dlpack = compiler.has_header('dlpack/dlpack.h', required: get_option('dlpack'))

python.extension_module(
  '_core',
  'core/autograd.c',
  'core/control.c',
  'core/distributed.c',
  'core/dlpack.c',
  'core/exchange.c',
  'core/files.c',
  'core/function.c',
  'core/memory.c',
  'core/module.c',
  'core/op.c',
  'core/program.c',
  'core/session.c',
  'core/tensor.c',
  host_sources,
  c_args: '-DEBB_HAVE_DLPACK=@0@'.format(has_dlpack.to_int()),
  include_directories: host_includes,
  dependencies: embedded_dep,
  link_args: hide_embedded,
  limited_api: '3.11',
  subdir: 'ebbgrad',
  install: true,
)

if mpi.found()
  shared_module('ebbgrad-mpi', install_dir: python.get_install_dir() / 'ebbgrad', kwargs: mpi_settings)
endif

install_subdir('ebbgrad', install_dir: python.get_install_dir(), exclude_directories: '__pycache__')
