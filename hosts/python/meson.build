# pip names its own Python. ./dev installs the headers of the one on the PATH, which may not be meson's.
python = import('python').find_installation(for_python ? '' : 'python3', pure: false)
has_dlpack = compiler.has_header('dlpack/dlpack.h', required: get_option('dlpack'))
package = python.get_install_dir() / 'ebbgrad'

core_sources = files(
  'core/autograd.c',
  'core/benchmark.c',
  'core/control.c',
  'core/distributed.c',
  'core/dlpack.c',
  'core/exchange.c',
  'core/files.c',
  'core/function.c',
  'core/generator.c',
  'core/gguf.c',
  'core/intercept.c',
  'core/layer_ids.c',
  'core/memory.c',
  'core/models.c',
  'core/module.c',
  'core/nn_module.c',
  'core/op.c',
  'core/op_arguments.c',
  'core/optim.c',
  'core/program.c',
  'core/saving.c',
  'core/session.c',
  'core/shortcuts.c',
  'core/tensor.c',
)

# The installed package carries the ebb tool inside its extension: see tool/launcher.c.
built_in_tool = []
if for_python
  core_sources += files('tool/entry.c')
  built_in_tool = static_library(
    'tool',
    cli_sources,
    c_args: ['-Dmain=run_tool', '-Wno-missing-prototypes', '-DMPI_LIBRARY="$ORIGIN/libebbgrad-mpi.so"'],
    include_directories: private_includes,
    dependencies: [built_in_models_dep.partial_dependency(compile_args: true, includes: true), cli_dependencies],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  )
endif

# On the stable ABI of Python 3.11. extension_module has that only from meson 1.3, and Debian 12's
# meson is older.
core = shared_module(
  '_core',
  core_sources,
  name_prefix: '',
  name_suffix: 'abi3.so',
  c_args: ['-DPy_LIMITED_API=0x030B0000', '-DEBB_HAVE_DLPACK=@0@'.format(has_dlpack.to_int())],
  dependencies: [host_dep, python.dependency().as_system().partial_dependency(compile_args: true)],
  link_whole: built_in_tool,
  gnu_symbol_visibility: 'hidden',
  install: for_python,
  install_dir: package,
)

if for_python
  install_subdir('ebbgrad', install_dir: python.get_install_dir(), exclude_directories: '__pycache__')
  placeholders = custom_target(
    output: 'placeholders.c',
    command: [python, files('tool/placeholders.py'), find_program('nm'), core],
    capture: true,
  )
  executable(
    '_ebb',
    ['tool/launcher.c', placeholders],
    dependencies: dynamic_loader,
    export_dynamic: true,
    install: true,
    install_dir: package,
  )
  python.install_sources('tool/_ebbgrad_tool.py', pure: false)
  if mpi.found()
    shared_module('ebbgrad-mpi', install_dir: package, kwargs: mpi_settings)
  endif
else
  alias_target('python-package', [core] + (mpi.found() ? [mpi_library] : []))
endif
