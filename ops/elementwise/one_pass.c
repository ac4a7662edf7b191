/* The helper op that runs a composite op's one-pass kernel. */
#include "ops/elementwise/one_pass.h"

#include "ops/common/declaring.h"

enum { X, Y };
enum { A, B, KERNEL };

#define PASS_NAME(name, ...) #name,
#define PASS_FORM(name, operands, gives_bools) {operands, gives_bools},

static const char *const names[] = {FOR_EACH_PASS(PASS_NAME) NULL};
static const struct {
    int operands;
    bool gives_bools;
} forms[] = {FOR_EACH_PASS(PASS_FORM)};

static ebb_status one_pass_infer(ebb_call *call)
{
    const int64_t pass = call->attributes[KERNEL].integer;
    TRY(ebbi_check_floating(call, X, 0));
    if (forms[pass].operands > 1 && !call->inputs[Y])
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "y", "%s needs it", names[pass]);
    if (forms[pass].gives_bools && call->in_place)
        return ebb_reject(call, EBB_ERROR_DTYPE, "x", "it cannot take the bools of %s",
                          names[pass]);
    TRY(ebbi_infer_broadcast(call));
    if (forms[pass].gives_bools)
        call->outputs[0]->dtype = EBB_BOOL;
    return EBB_OK;
}

static ebb_status one_pass_forward(ebb_call *call)
{
    return ebbi_run_map(call, composed_of(call)->passes[call->attributes[KERNEL].integer], false);
}

KERNEL_DESCRIPTOR(one_pass, POINTWISE | EBB_OP_HELPER | EBB_OP_NO_GRADIENT,
                  "A composite op as one kernel, with the parameters a and b.",
                  SLOT(x, OPERAND | EBB_NO_NEED_BUFFER),
                  SLOT(y, OPERAND | EBB_NO_NEED_BUFFER | EBB_DISPENSABLE), REAL(a, 0), REAL(b, 0),
                  CHOICE(kernel, int, names),
                  FUNCTIONS(.infer = one_pass_infer, .forward = one_pass_forward));

ebb_tensor ebbi_one_pass(enum pass pass, ebb_tensor x, ebb_tensor y, double a, double b,
                         bool in_place)
{
    return ebb_apply_with(&ebbi_op_one_pass, EBB_TENSORS(x, y),
                          EBB_VALUES({.real = a}, {.real = b}, {.integer = pass}),
                          &(ebb_apply_options){.in_place = in_place});
}

double ebbi_rounded_to(ebb_dtype dtype, double number)
{
    double element = 0;
    ebbi_store_real(&element, computed_as(dtype), number);
    ebbi_store_real(&element, dtype, ebbi_load_real(&element, computed_as(dtype)));
    return ebbi_load_real(&element, dtype);
}
