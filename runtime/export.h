/* The library's own access to a tensor's data, outside a kernel. */
#ifndef RUNTIME_EXPORT_H
#define RUNTIME_EXPORT_H

#include "ebbgrad/tensor.h"

/* As ebb_pin for reading, for a caller that is certain not to write, and calls ebb_unpin soon. The
 * data keeps its recipe or its file, so a budget can still evict it afterwards. */
const ebb_array *ebbi_pin_briefly(ebb_tensor x);

#endif
