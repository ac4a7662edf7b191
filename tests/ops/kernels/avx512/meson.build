# The library once more, with AVX-512's kernels built for plain x86. The rest is not compiled again.
lowered_variants = []
foreach precision : [32, 64]
  lowered_variants += static_library(
    f'kernels_lowered_@precision@',
    vector_sources,
    compact_sources,
    precision == 32 ? float32_sources + compact_float32_sources : [],
    c_args: library_args + [
      '-DLEVEL=avx512',
      f'-DPRECISION=@precision@',
      '-DVECTOR_BYTES=64',
      '-UEBB_HAVE_LIBMVEC',
      '-DEBB_HAVE_LIBMVEC=0',
      '-Wno-psabi',
    ],
    override_options: 'optimization=1',
    include_directories: private_includes,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  )
endforeach

other_sources = []
foreach source : library_sources
  if not '@0@'.format(source).endswith('runtime/cpu.c')
    other_sources += source
  endif
endforeach
other_variants = []
foreach variant : kernel_variants
  if not variant.name().contains('avx512')
    other_variants += variant
  endif
endforeach

lowered_library = shared_library(
  'ebbgrad-lowered',
  'cpu.c',
  objects: library.get_shared_lib().extract_objects(other_sources),
  link_whole: other_variants + lowered_variants,
  c_args: library_args,
  include_directories: private_includes,
  dependencies: library_dependencies,
  gnu_symbol_visibility: 'hidden',
)
require_lowered = files('require.c')
