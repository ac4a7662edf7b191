kernel_sources = files(
  'attention.c',
  'blocks.c',
  'codec.c',
  'recurrence.c',
  'special.c',
  'conv/bands.c',
  'conv/depthwise.c',
  'conv/direct.c',
  'conv/im2col.c',
  'conv/planewise.c',
  'conv/pointwise.c',
  'conv/winograd.c',
  'gemm/blas.c',
  'gemm/blocked.c',
  'gemm/dots.c',
  'gemm/gemm.c',
  'gemm/gemv.c',
  'gemm/mixed.c',
  'gemm/parallel.c',
  'loops/bitmask.c',
  'loops/chain.c',
  'loops/copy.c',
  'loops/map.c',
  'loops/strided.c',
  'loops/walk.c',
)

vector_sources = files(
  'vector/im2col.c',
  'vector/lane_arithmetic.c',
  'vector/lanes.c',
  'vector/microkernel.c',
  'vector/normalization.c',
  'vector/pooling.c',
  'vector/recurrence.c',
  'vector/resample.c',
  'vector/softmax.c',
  'vector/update.c',
)

# These have many short loops, which GCC's -O3 peels and copies into twice the code.
compact_sources = files(
  'vector/bitmask.c',
  'vector/column_norm.c',
  'vector/composed.c',
  'vector/elementwise.c',
  'vector/panels.c',
  'vector/random.c',
  'vector/real_functions.c',
  'vector/reduce.c', 'vector/sums.c',
)
compact_loops = files(
  'gemm/pairs.c',
  'lapack.c',
  'loops/elementwise.c',
  'loops/indexed.c',
  'loops/leaders.c',
  'loops/narrow_scatter.c',
  'loops/order.c',
  'loops/reduce.c',
  'loops/reducers.c',
  'loops/rows.c',
  'loops/short_norm.c',
)
is_compacted = compiler.get_id() == 'gcc' and get_option('optimization') == '3'
compact_args = compiler.get_supported_arguments(
  is_compacted ? [
    '-ftree-vectorize',
    '-fvect-cost-model=dynamic',
    '-fversion-loops-for-strides',
    '--param=vect-epilogues-nomask=0',
  ] : [],
)

float32_sources = files('vector/codec.c', 'vector/winograd.c')
compact_float32_sources = files('vector/integers.c', 'vector/narrow.c')

# Each level's vector width in bytes, and its flags, which runtime/cpu.c checks for at run time.
# The portable level is the reference, and -O3 would double its size.
levels = {'portable': [0, get_option('optimization') == '3' ? ['-O2'] : []]}
if host_machine.cpu_family() == 'x86_64'
  levels += {
    'avx2': [32, ['-mavx2', '-mfma', '-mf16c']],
    'avx512': [64, ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mfma']],
  }
elif host_machine.cpu_family() == 'aarch64'
  levels += {'neon': [16, []]}
endif

kernel_variants = [
  static_library(
    'kernels_compact_loops',
    compact_loops,
    c_args: library_args + (is_compacted ? ['-funswitch-loops', '-fvect-cost-model=cheap'] : []),
    override_options: is_compacted ? ['optimization=2'] : [],
    include_directories: private_includes,
    implicit_include_directories: false,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
]
foreach level, settings : levels
  foreach precision : [32, 64]
    variant_args = library_args + settings[1] + [
      f'-DLEVEL=@level@',
      f'-DPRECISION=@precision@',
      '-DVECTOR_BYTES=@0@'.format(settings[0]),
    ]
    kernel_variants += static_library(
      f'kernels_compact_@level@_@precision@',
      compact_sources,
      precision == 32 ? compact_float32_sources : [],
      c_args: variant_args + (level == 'portable' ? [] : compact_args),
      override_options: is_compacted ? ['optimization=2'] : [],
      include_directories: private_includes,
      implicit_include_directories: false,
      gnu_symbol_visibility: 'hidden',
      pic: true,
    )
    kernel_variants += static_library(
      f'kernels_@level@_@precision@',
      vector_sources,
      precision == 32 ? float32_sources : [],
      c_args: variant_args,
      include_directories: private_includes,
      implicit_include_directories: false,
      gnu_symbol_visibility: 'hidden',
      pic: true,
    )
  endforeach
endforeach

# The microkernel once more, for bfloat16 pairs. gemm/pairs.c checks for the feature at run time.
if 'avx512' in levels and compiler.has_argument('-mavx512bf16')
  kernel_variants += static_library(
    'kernels_pairs',
    files('vector/microkernel.c', 'vector/pairs.c'),
    c_args: library_args + levels['avx512'][1] + [
      '-mavx512bf16',
      '-DBFLOAT16_PAIRS',
      '-DPRECISION=32',
      '-DVECTOR_BYTES=64',
    ],
    override_options: is_compacted ? ['optimization=2'] : [],
    include_directories: private_includes,
    implicit_include_directories: false,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  )
endif
