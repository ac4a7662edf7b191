/* A Tcl binding, made from the op registry with the public API alone. docs/binding.md explains it.
 *   tclsh examples/bind_tcl/fit.tcl build/examples/ebbtcl.so
 * A tensor is a Tcl command: calling it gives its elements, and deleting it frees the tensor. */
#include <ebbgrad/ebbgrad.h>
#include <stdlib.h>
#include <string.h>
#include <tcl.h>

#define CONTEXT_KEY "ebbgrad"

enum { LONGEST_LIST = 64 };

DLLEXPORT int Ebbtcl_Init(Tcl_Interp *tcl);

static ebb_context *context_of(Tcl_Interp *tcl)
{
    return Tcl_GetAssocData(tcl, CONTEXT_KEY, NULL);
}

static int refuse(Tcl_Interp *tcl, const char *subject, const char *problem)
{
    Tcl_SetObjResult(tcl, Tcl_ObjPrintf("%s %s", subject, problem));
    return TCL_ERROR;
}

/* The runtime's errors stick, so one check after any number of calls finds the first. */
static int check(Tcl_Interp *tcl)
{
    ebb_context *context = context_of(tcl);
    if (ebb_check(context) == EBB_OK)
        return TCL_OK;
    Tcl_SetObjResult(tcl, Tcl_NewStringObj(ebb_error_message(context), -1));
    ebb_clear_error(context);
    return TCL_ERROR;
}

static int list_elements(void *handle, Tcl_Interp *tcl, int count, Tcl_Obj *const words[])
{
    ebb_tensor wide = ebb_cast(ebb_detach(*(ebb_tensor *)handle), EBB_FLOAT64);
    size_t length = ebb_is_valid(wide) ? (size_t)ebb_element_count(wide) : 0;
    double *elements = calloc(length + 1, sizeof *elements);
    if (elements && ebb_read(wide, elements, length * sizeof *elements) == EBB_OK)
        for (size_t index = 0; index < length; index++)
            Tcl_ListObjAppendElement(tcl, Tcl_GetObjResult(tcl), Tcl_NewDoubleObj(elements[index]));
    ebb_free(wide);
    int status = elements ? check(tcl) : refuse(tcl, "the list", "does not fit in memory");
    free(elements);
    return status;
}

static void delete_tensor(void *handle)
{
    ebb_free(*(ebb_tensor *)handle);
    ckfree(handle);
}

/* Consumes `x`, and adds a command that keeps it to the result. EBB_NONE is an empty word. */
static void append_tensor(Tcl_Interp *tcl, ebb_tensor x)
{
    static _Atomic long serial;
    Tcl_Obj *name = ebb_is_valid(x) ? Tcl_ObjPrintf("::ebb::tensor%ld", ++serial) : Tcl_NewObj();
    if (ebb_is_valid(x)) {
        ebb_tensor *handle = (ebb_tensor *)ckalloc(sizeof *handle);
        *handle = ebb_keep(x);
        Tcl_CreateObjCommand(tcl, Tcl_GetString(name), list_elements, handle, delete_tensor);
    }
    Tcl_ListObjAppendElement(tcl, Tcl_GetObjResult(tcl), name);
}

static int read_tensor(Tcl_Interp *tcl, Tcl_Obj *word, ebb_tensor *x)
{
    Tcl_CmdInfo command;
    if (!Tcl_GetCommandInfo(tcl, Tcl_GetString(word), &command) || command.objProc != list_elements)
        return refuse(tcl, Tcl_GetString(word), "is not a tensor");
    *x = *(ebb_tensor *)command.objClientData;
    return TCL_OK;
}

static int read_integer(Tcl_Interp *tcl, Tcl_Obj *word, int64_t *integer)
{
    Tcl_WideInt wide = 0;
    int status = Tcl_GetWideIntFromObj(tcl, word, &wide);
    *integer = wide;
    return status;
}

static int read_list(Tcl_Interp *tcl, Tcl_Obj *word, int64_t *room, ebb_integers *list)
{
    Tcl_Obj **items = NULL;
    *list = (ebb_integers){room};
    int status = Tcl_ListObjGetElements(tcl, word, &list->count, &items);
    if (list->count > LONGEST_LIST)
        return refuse(tcl, "the list", "is too long");
    for (int index = 0; status == TCL_OK && index < list->count; index++)
        status = read_integer(tcl, items[index], &room[index]);
    return status;
}

static int read_attribute(Tcl_Interp *tcl, Tcl_Obj *word, const ebb_attribute *attribute,
                          int64_t *room, ebb_value *value)
{
    int number = 0, status = TCL_OK;
    switch (attribute->type) {
    case EBB_ATTRIBUTE_REAL:
        return Tcl_GetDoubleFromObj(tcl, word, &value->real);
    case EBB_ATTRIBUTE_FLAG:
        status = Tcl_GetBooleanFromObj(tcl, word, &number);
        value->flag = number;
        return status;
    case EBB_ATTRIBUTE_CHOICE:
        status = Tcl_GetIndexFromObj(tcl, word, attribute->choices, attribute->name, 0, &number);
        value->integer = number;
        return status;
    case EBB_ATTRIBUTE_DTYPE:
        for (value->dtype = 0; ebb_dtype_name(value->dtype); value->dtype++)
            if (strcmp(ebb_dtype_name(value->dtype), Tcl_GetString(word)) == 0)
                return TCL_OK;
        return refuse(tcl, Tcl_GetString(word), "is not a dtype");
    case EBB_ATTRIBUTE_INTEGERS:
    case EBB_ATTRIBUTE_DIMS:
    case EBB_ATTRIBUTE_SIZES:
    case EBB_ATTRIBUTE_TEXT:
        return read_list(tcl, word, room, &value->integers);
    default:
        return read_integer(tcl, word, &value->integer);
    }
}

/* Every op: ebb::NAME INPUT... ?-ATTRIBUTE VALUE?... An empty word omits a dispensable input. */
static int apply(void *descriptor, Tcl_Interp *tcl, int count, Tcl_Obj *const words[])
{
    const ebb_op *op = descriptor;
    ebb_tensor inputs[LONGEST_LIST] = {0}, outputs[LONGEST_LIST];
    int given = 0, next = 1;
    for (; next < count && Tcl_GetString(words[next])[0] != '-'; next++, given++) {
        if (given == LONGEST_LIST)
            return refuse(tcl, op->name, "has too many inputs");
        if (*Tcl_GetString(words[next]) && read_tensor(tcl, words[next], &inputs[given]) != TCL_OK)
            return TCL_ERROR;
    }

    ebb_value values[EBB_MAX_ATTRIBUTES] = {0};
    int64_t lists[EBB_MAX_ATTRIBUTES][LONGEST_LIST];
    int unread = count - next;
    for (int index = 0; index < EBB_MAX_ATTRIBUTES && op->attributes[index].name; index++) {
        const ebb_attribute *attribute = &op->attributes[index];
        int place = next;
        while (place + 1 < count && (Tcl_GetString(words[place])[0] != '-' ||
                                     strcmp(Tcl_GetString(words[place]) + 1, attribute->name) != 0))
            place += 2;
        values[index] = attribute->default_value;
        if (place + 1 >= count && attribute->required)
            return refuse(tcl, attribute->name, "must be given");
        if (place + 1 >= count)
            continue;
        if (read_attribute(tcl, words[place + 1], attribute, lists[index], &values[index]) !=
            TCL_OK)
            return TCL_ERROR;
        unread -= 2;
    }
    if (unread > 0)
        return refuse(tcl, op->name, "got an unknown, repeated or empty option");

    ebb_tensors operands = {inputs, given};
    ebb_apply_options options = {context_of(tcl), outputs, ebb_output_count(op, operands, values)};
    if (options.output_count > LONGEST_LIST)
        return refuse(tcl, op->name, "has too many outputs");
    if (options.output_count < 0) /* with no input, there is no context to hold the error */
        return check(tcl) == TCL_OK ? refuse(tcl, op->name, "lacks an input") : TCL_ERROR;
    ebb_apply_with(op, operands, values, &options);
    for (int index = 0; index < options.output_count; index++) {
        if (index < EBB_MAX_SLOTS && op->outputs[index].flags & EBB_DISPENSABLE)
            ebb_consume(outputs[index]);
        else
            append_tensor(tcl, outputs[index]);
    }
    return check(tcl);
}

/* ebb::parameter X gives a leaf with X's data. */
static int parameter(void *unused, Tcl_Interp *tcl, int count, Tcl_Obj *const words[])
{
    ebb_tensor x = EBB_NONE;
    if (count != 2)
        return refuse(tcl, "parameter", "takes one tensor");
    if (read_tensor(tcl, words[1], &x) == TCL_ERROR)
        return TCL_ERROR;
    append_tensor(tcl, ebb_move(ebb_parameter(x)));
    return check(tcl);
}

/* ebb::gradient LOSS LEAF runs backward, and takes the leaf's gradient. */
static int gradient(void *unused, Tcl_Interp *tcl, int count, Tcl_Obj *const words[])
{
    ebb_tensor loss = EBB_NONE, leaf = EBB_NONE;
    if (count != 3)
        return refuse(tcl, "gradient", "takes a loss and a leaf");
    if (read_tensor(tcl, words[1], &loss) != TCL_OK || read_tensor(tcl, words[2], &leaf) != TCL_OK)
        return TCL_ERROR;
    if (ebb_backward(loss) == EBB_OK)
        append_tensor(tcl, ebb_grad(leaf));
    ebb_set_grad(leaf, EBB_NONE);
    return check(tcl);
}

static int live_bytes(void *unused, Tcl_Interp *tcl, int count, Tcl_Obj *const words[])
{
    size_t bytes = ebb_get_memory_stats(context_of(tcl)).live_bytes;
    Tcl_SetObjResult(tcl, Tcl_NewWideIntObj((Tcl_WideInt)bytes));
    return TCL_OK;
}

/* Tcl deletes an interpreter's commands, and so its tensors, before this runs. */
static void delete_context(void *context, Tcl_Interp *tcl)
{
    ebb_context_free(context);
}

int Ebbtcl_Init(Tcl_Interp *tcl)
{
    if (!Tcl_InitStubs(tcl, "8.6", 0))
        return TCL_ERROR;
    Tcl_SetAssocData(tcl, CONTEXT_KEY, delete_context, ebb_context_create());
    for (int index = 0; index < ebb_op_count(); index++) {
        const ebb_op *op = ebb_op_at(index);
        char name[128];
        snprintf(name, sizeof name, "::ebb::%s", op->name);
        if (!(op->flags & EBB_OP_HELPER))
            Tcl_CreateObjCommand(tcl, name, apply, (void *)op, NULL);
    }
    Tcl_CreateObjCommand(tcl, "::ebb::parameter", parameter, NULL, NULL);
    Tcl_CreateObjCommand(tcl, "::ebb::gradient", gradient, NULL, NULL);
    Tcl_CreateObjCommand(tcl, "::ebb::live_bytes", live_bytes, NULL, NULL);
    return check(tcl);
}
