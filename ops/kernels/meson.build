kernel_sources = files(
  'attention.c',
  'bands.c',
  'bits.c',
  'blas.c',
  'blocked.c',
  'convolution_direct.c',
  'convolution_unfolded.c',
  'copy.c',
  'elementwise.c',
  'indexed.c',
  'map.c',
  'order.c',
  'product.c',
  'product_split.c',
  'recurrence.c',
  'reduce.c',
  'rows.c',
  'walk.c',
)

vector_sources = files(
  'vector/bits.c',
  'vector/elementwise.c',
  'vector/function.c',
  'vector/normalization.c',
  'vector/patches.c',
  'vector/pooling.c',
  'vector/random.c',
  'vector/recurrence.c',
  'vector/reduce.c',
  'vector/resample.c',
  'vector/softmax.c',
  'vector/tiles.c',
  'vector/update.c',
)

# Each level's vector width in bytes, and its flags, which runtime/cpu.c checks for at run time.
levels = {'portable': [0, []]}
if host_machine.cpu_family() == 'x86_64'
  levels += {
    'avx2': [32, ['-mavx2', '-mfma']],
    'avx512': [64, ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mfma']],
  }
elif host_machine.cpu_family() == 'aarch64'
  levels += {'neon': [16, []]}
endif

kernel_variants = []
foreach level, settings : levels
  foreach precision : [32, 64]
    kernel_variants += static_library(
      f'kernels_@level@_@precision@',
      vector_sources,
      c_args: library_args + settings[1] + [
        f'-DLEVEL=@level@',
        f'-DPRECISION=@precision@',
        '-DVECTOR_BYTES=@0@'.format(settings[0]),
      ],
      include_directories: private_includes,
      implicit_include_directories: false,
      gnu_symbol_visibility: 'hidden',
      pic: true,
    )
  endforeach
endforeach
