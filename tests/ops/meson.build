op_cases = static_library(
  'op_cases',
  'cases/elementwise.c',
  'cases/formulas.c',
  'cases/image.c',
  'cases/index.c',
  'cases/network.c',
  'cases/reduction.c',
  'cases/shape.c',
  'trial.c',
  dependencies: testing_dep,
)

programs = {
  'kernels/test_approximations': {'suite': 'kernels'},
  'kernels/test_gemm': {'suite': 'kernels'},
  'test_bad_input': {'suite': 'kernels'},
  'test_elementwise_calls': {},
  'test_functions': {'suite': 'kernels'},
  'test_networks': {'suite': 'kernels'},
  'test_registry': {'suite': 'kernels', 'libraries': op_cases, 'shares': 4, 'priority': 1},
  'test_tensor_calls': {},
  'test_values': {'suite': 'kernels'},
}
