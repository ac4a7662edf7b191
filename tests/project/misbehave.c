/* Commits the fault that its argument names, to prove that the sanitizers see tensor memory. */
#include <ebbgrad/ebbgrad.h>
#include <string.h>

int main(int argc, char **argv)
{
    const char *fault = argc > 1 ? argv[1] : "";
    ebb_context *context = ebb_context_create();
    ebb_tensor x = ebb_zeros(context, EBB_SHAPE(3), EBB_INT32);
    const ebb_array *array = ebb_pin(x, EBB_WRITE);
    volatile int32_t *elements = array->data;
    elements[strcmp(fault, "overrun") == 0 ? 3 : 2] = INT32_MAX;
    elements[0] = elements[2] + (strcmp(fault, "overflow") == 0);
    ebb_unpin(array);
    ebb_free(x);
    if (strcmp(fault, "use-after-free") == 0)
        elements[0] = 1;
    ebb_context_free(context);
    return 0;
}
