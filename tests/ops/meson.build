op_cases = static_library(
  'op_cases',
  'cases/elementwise.c',
  'cases/formulas.c',
  'cases/functions.c',
  'cases/image.c',
  'cases/index.c',
  'cases/linalg.c',
  'cases/loss.c',
  'cases/network.c',
  'cases/quantized.c',
  'cases/reduction.c',
  'cases/shape.c',
  'narrow.c',
  'trial.c',
  dependencies: testing_dep,
)

declared_calls = custom_target(
  output: 'declared_calls.c',
  command: [find_program('python3'), files('../../tools/api/declared_ops.py'), '--calls'],
  depend_files: files('../../include/ebbgrad/composite.h', '../../include/ebbgrad/kernel_ops.h'),
  capture: true,
)

programs = {
  'kernels/test_along': {'suite': 'kernels'},
  'kernels/test_statistics': {'suite': 'kernels'},
  'kernels/test_approximations': {'suite': 'kernels'},
  'kernels/test_factoring': {},
  'kernels/test_gemm': {'suite': 'kernels'},
  'kernels/test_loops': {'suite': 'kernels'},
  'kernels/test_pointwise': {'suite': 'kernels'},
  'kernels/test_images': {'suite': 'kernels'},
  'test_bad_input': {'suite': 'kernels'},
  'test_declared_functions': {'sources': declared_calls, 'libraries': op_cases},
  'test_elementwise_calls': {},
  'test_functions': {'suite': 'kernels'},
  'test_fusion': {'suite': 'kernels'},
  'test_networks': {'suite': 'kernels'},
  'test_registry': {'suite': 'kernels', 'libraries': op_cases, 'shares': 4, 'priority': 1},
  'test_tensor_calls': {},
  'test_values': {'suite': 'kernels'},
}
