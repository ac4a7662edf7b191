project(
  'ebbgrad',
  'c',
  version: '0.2.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2'],
)

compiler = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  compiler.get_supported_arguments(
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wvla',
    # Callbacks share signatures, and a struct's zero value is its default.
    '-Wno-unused-parameter',
    '-Wno-missing-field-initializers',
  ),
  language: 'c',
)

if compiler.get_id() == 'clang' and get_option('b_sanitize').contains('address')
  add_project_arguments(
    # GCC defines this by itself.
    '-D__SANITIZE_ADDRESS__=1',
    # Unrolling the GEMM microkernel's instrumented loops would take a quarter of the whole build.
    ['-mllvm', '-pragma-unroll-threshold=0', '-Wno-pass-failed'],
    language: 'c',
  )
endif

if get_option('fuzz')
  add_project_arguments(
    '-fsanitize=fuzzer-no-link',
    # Tracing comparisons halves the speed, and makes a run depend on addresses.
    '-fno-sanitize-coverage=trace-cmp',
    '-fno-sanitize-recover=all',
    language: 'c',
  )
endif

# Each minor version has an ABI of its own. include/ebbgrad/plugin.h names that version too.
version_parts = meson.project_version().split('.')
soversion = version_parts[0] + '.' + version_parts[1]
for_python = get_option('python')
sanitized = get_option('b_sanitize') != 'none'
math = compiler.find_library('m')
# erf came last to glibc's vector library: in 2.35 on x86, and in 2.40 on Arm.
vector_math = compiler.find_library('mvec', required: false)
has_vector_math = vector_math.found() and compiler.has_function(
  host_machine.cpu_family() == 'aarch64' ? '_ZGVnN4v_erff' : '_ZGVeN16v_erff',
  dependencies: vector_math,
)
threads = dependency('threads')
dynamic_loader = compiler.find_library('dl', required: false)
openblas = dependency('openblas', include_type: 'system')
# A bundled shared OpenBLAS would bind its own internal symbols to any other OpenBLAS that the process
# has loaded globally, whatever that one's version. A host hides the symbols of a static one.
if get_option('static_openblas')
  openblas = declare_dependency(
    dependencies: [
      openblas.partial_dependency(compile_args: true),
      compiler.find_library('openblas', dirs: openblas.get_variable('libdir'), static: true),
    ],
    # For LAPACK. Only a Fortran compiler brings the name without a version.
    link_args: '-l:libgfortran.so.5',
  )
endif
zlib = dependency('zlib', required: get_option('zlib'))
jansson = dependency('jansson', required: get_option('jansson'), include_type: 'system')
jemalloc = dependency('jemalloc', required: get_option('jemalloc'))

public_includes = include_directories('include')
private_includes = include_directories('include', '.')
# GCC would clear small structs with a string instruction, which is slow to start.
quick_clearing = compiler.get_supported_arguments('-mstringop-strategy=libcall')
library_args = [
  # A result must not depend on what a compiler chooses to fuse.
  '-ffp-contract=off',
  '-fno-math-errno',
  # Buffers and pooled blocks are reused under other types.
  '-fno-strict-aliasing',
  '-fno-semantic-interposition',
  quick_clearing,
  '-DEBB_VERSION="@0@"'.format(meson.project_version()),
  '-DEBB_SANITIZED=@0@'.format(sanitized.to_int()),
  '-DEBB_HAVE_JANSSON=@0@'.format(jansson.found().to_int()),
  '-DEBB_HAVE_JEMALLOC=@0@'.format(jemalloc.found().to_int()),
  '-DEBB_HAVE_LIBMVEC=@0@'.format(has_vector_math.to_int()),
  '-DEBB_HAVE_ZLIB=@0@'.format(zlib.found().to_int()),
]

subdir('runtime')
subdir('autograd')
subdir('ops')
subdir('program')
subdir('train')

# Only jemalloc's header: Debian's build of it cannot be loaded by dlopen, so a library that linked
# it could not be either.
library_dependencies = [vector_math, math, threads, dynamic_loader, openblas, jansson, zlib]
library_sources = runtime_sources + autograd_sources + ops_sources + kernel_sources + program_sources + train_sources
library = both_libraries(
  'ebbgrad',
  library_sources,
  c_args: library_args,
  include_directories: private_includes,
  dependencies: library_dependencies + [jemalloc.partial_dependency(compile_args: true)],
  link_whole: kernel_variants,
  link_args: compiler.get_supported_link_arguments('-Wl,-Bsymbolic-functions'),
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  soversion: soversion,
  install: not for_python,
)

ebbgrad_dep = declare_dependency(
  include_directories: public_includes,
  link_with: library.get_shared_lib(),
)

meson.override_dependency('ebbgrad', ebbgrad_dep)

pkgconfig = import('pkgconfig')
if not for_python
  pkgconfig.generate(library, description: 'Trains neural networks on a CPU, in little memory')
endif

mpi_library_flag = '-DMPI_LIBRARY="libebbgrad-mpi.so.@0@"'.format(soversion)
subdir('train/distributed/mpi')
subdir('models')
subdir('cli')
subdir('hosts')
if for_python
  subdir_done()
endif
install_subdir('include/ebbgrad', install_dir: get_option('includedir'))

# Programs do link it. They call none of its functions, so the linker must be told not to drop it.
# A sanitizer brings its own malloc.
program_allocator = declare_dependency()
if jemalloc.found() and not sanitized
  program_allocator = declare_dependency(
    link_args: [
      '-L' + jemalloc.get_variable('libdir'),
      '-Wl,--push-state,--no-as-needed,-ljemalloc,--pop-state',
    ],
  )
endif

ebb_tool = executable(
  'ebb',
  cli_sources + (has_models ? files('hosts/common/transport.c') : []),
  # It loads that library only under mpirun, and looks where it is built and installed.
  c_args: mpi_library_flag,
  build_rpath: '$ORIGIN/train/distributed/mpi',
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
  dependencies: [ebbgrad_dep, ebbgrad_models_dep, program_allocator, cli_dependencies],
  install: true,
)

if meson.is_subproject()
  subdir_done()
endif
subdir('examples')
subdir('bench')
subdir('tests')
