op_cases = static_library(
  'op_cases',
  'cases/elementwise.c',
  'cases/formulas.c',
  'cases/image.c',
  'cases/index.c',
  'cases/network.c',
  'cases/quantized.c',
  'cases/reduction.c',
  'cases/shape.c',
  'narrow.c',
  'trial.c',
  dependencies: testing_dep,
)

composite_calls = custom_target(
  output: 'composite_calls.c',
  command: [find_program('python3'), files('../../tools/api/composite_ops.py'), '--calls'],
  depend_files: files('../../include/ebbgrad/composite.h'),
  capture: true,
)

programs = {
  'kernels/test_approximations': {'suite': 'kernels'},
  'kernels/test_gemm': {'suite': 'kernels'},
  'test_bad_input': {'suite': 'kernels'},
  'test_composite_functions': {'sources': composite_calls, 'libraries': op_cases},
  'test_elementwise_calls': {},
  'test_functions': {'suite': 'kernels'},
  'test_networks': {'suite': 'kernels'},
  'test_registry': {'suite': 'kernels', 'libraries': op_cases, 'shares': 4, 'priority': 1},
  'test_tensor_calls': {},
  'test_values': {'suite': 'kernels'},
}
