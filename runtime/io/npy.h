/* NumPy's format for one array. */
#ifndef RUNTIME_IO_NPY_H
#define RUNTIME_IO_NPY_H

#include "runtime/io/input_file.h"

/* The array at the file's position, as a temporary. It counts only if no error is pending. */
ebb_tensor ebbi_read_npy(struct input_file *file);

#endif
