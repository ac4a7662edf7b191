/* ebbgrad: an eager autograd runtime. This header includes all the others. */
#ifndef EBBGRAD_H
#define EBBGRAD_H

#include "activation.h"
#include "autograd.h"
#include "base.h"
#include "context.h"
#include "creation.h"
#include "data.h"
#include "dict.h"
#include "elementwise.h"
#include "error.h"
#include "files.h"
#include "image.h"
#include "index.h"
#include "inspect.h"
#include "layers.h"
#include "logic.h"
#include "loss.h"
#include "memory.h"
#include "module.h"
#include "network.h"
#include "op.h"
#include "optimizer.h"
#include "ownership.h"
#include "recurrent.h"
#include "reduction.h"
#include "saving.h"
#include "shape.h"
#include "tensor.h"

#endif
