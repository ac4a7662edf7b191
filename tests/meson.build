# Each folder's meson.build lists its tests, a line each, in two dictionaries:
#   programs   NAME.c is a cmocka program. Its settings, all optional, are
#                'sources'    what else it is made of
#                'libraries'  what else it links
#                'dependencies'
#                'args'       its arguments
#                'shares'     how many processes divide it; each gets "PART/PARTS" as its argument
#                'suite'      'kernels' also runs on lowered AVX-512 and emulated aarch64, 'threads' under ThreadSanitizer
#                'priority'   a higher one starts earlier: for long tests, so that no core idles at the end
#                'allocator'  [] if it must not link jemalloc
#   scripts    NAME.sh is a shell test, with these arguments.
# pytest finds the tests in Python by itself.

cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

root = meson.project_source_root()
# The tests' zip archives come from a writer that shares nothing with the library's reader.
minizip = dependency('minizip', required: get_option('tests').enabled() and zlib.found(), include_type: 'system')
has_files = jansson.found() and zlib.found() and minizip.found()
testing = static_library(
  'testing',
  'support/families.c',
  'support/scratch.c',
  'support/testing.c',
  dependencies: [ebbgrad_dep, cmocka],
)
testing_dep = declare_dependency(
  compile_args: '-DSTORED="@0@"'.format(meson.current_source_dir() / 'stored'),
  include_directories: include_directories('.'),
  link_with: testing,
  dependencies: [ebbgrad_dep, cmocka, math, threads, zlib, minizip],
)
no_fsync = files('faults/no_fsync.c')
settings = {
  'protocol': 'tap',
  'timeout': 900,
  'env': {
    'CMOCKA_MESSAGE_OUTPUT': 'TAP',
    'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
    'ASAN_OPTIONS': 'abort_on_error=0',
    'TSAN_OPTIONS': 'halt_on_error=1',
  },
}

# The programs whose calls count as tests of the public functions, and each suite's programs.
callers = []
suites = {'kernels': [], 'threads': []}

lowers_avx512 = host_machine.cpu_family() == 'x86_64' and not sanitized
if lowers_avx512
  subdir('ops/kernels/avx512')
endif

# A folder may use what an earlier one defines. api/ looks at them all.
foreach folder : ['ops', 'runtime', 'autograd', 'program', 'train', 'faults', 'models', 'fuzz', 'cli', 'hosts/lua', 'bench', 'project', 'api']
  programs = {}
  scripts = {}
  subdir(folder)

  foreach name, own : programs
    path = folder / name
    program = executable(
      path.underscorify(),
      path + '.c',
      own.get('sources', []),
      c_args: [
        '-DHAVE_ZLIB=@0@'.format(zlib.found().to_int()),
        '-DLINKS_JEMALLOC=@0@'.format((jemalloc.found() and not sanitized).to_int()),
      ],
      link_with: own.get('libraries', []),
      dependencies: [testing_dep, own.get('allocator', program_allocator), own.get('dependencies', []), openblas],
    )
    callers += program
    if 'suite' in own
      suites += {own['suite']: suites[own['suite']] + [program]}
    endif
    variants = {path: program}
    if lowers_avx512 and own.get('suite', '') == 'kernels'
      variants += {
        f'@path@ avx512': executable(
          path.underscorify() + '_avx512',
          require_lowered,
          objects: program.extract_all_objects(recursive: false),
          link_with: [lowered_library, own.get('libraries', [])],
          dependencies: [testing_dep, program_allocator, openblas],
        ),
      }
    endif
    shares = own.get('shares', 1)
    foreach title, variant : variants
      foreach part : range(shares)
        share = shares > 1 ? [f'@part@/@shares@'] : []
        test(
          ' '.join([title] + share),
          variant,
          args: share + own.get('args', []),
          suite: own.get('suite', []),
          priority: own.get('priority', 0),
          kwargs: settings,
        )
      endforeach
    endforeach
  endforeach

  foreach name, arguments : scripts
    test(folder / name, find_program(folder / name + '.sh'), args: arguments, kwargs: settings)
  endforeach
endforeach

foreach suite, members : suites
  alias_target(suite + '-suite', members)
endforeach

# What pytest and ./dev run.
executable('list-ops', '../tools/api/list_ops.c', dependencies: ebbgrad_dep)
executable(
  'twin',
  'conformance/twin.c',
  link_with: workloads,
  include_directories: private_includes,
  dependencies: [ebbgrad_dep, program_allocator],
)
