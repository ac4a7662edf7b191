/* Sharing memory through DLPack capsules. */
#include "host.h"

#if EBB_HAVE_DLPACK

#include <dlpack/dlpack.h>

#define FRESH "dltensor"
#define USED "used_dltensor"

/* kDLBool, which headers before 0.8 lack. */
enum { BOOL_CODE = 6 };

static uint8_t code_of(ebb_dtype dtype)
{
    static const uint8_t codes[] = {
        [EBB_KIND_BOOL] = BOOL_CODE, [EBB_KIND_UNSIGNED] = kDLUInt, [EBB_KIND_SIGNED] = kDLInt,
        [EBB_KIND_FLOAT] = kDLFloat, [EBB_KIND_BFLOAT] = kDLBfloat,
    };
    return codes[ebb_traits_of(dtype)->kind];
}

/* A consumer may call this on any thread, with or without the GIL. */
static void delete_export(DLManagedTensor *managed)
{
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        release_soon(EBB_NONE, managed->manager_ctx);
        PyGILState_Release(state);
    }
    free(managed);
}

static void destroy_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, FRESH))
        delete_export(PyCapsule_GetPointer(capsule, FRESH));
}

static PyObject *to_dlpack(PyObject *module, PyObject *arguments)
{
    struct tensor_object *tensor = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", tensor_base, &tensor))
        return NULL;
    DLManagedTensor *managed = malloc(sizeof *managed);
    if (!managed)
        return PyErr_NoMemory();
    struct session session;
    enter(&session, 0);
    ebb_array *array = (ebb_array *)ebb_pin(tensor->is.handle, EBB_READ);
    if (!leave(&session)) {
        free(managed);
        return NULL;
    }
    *managed = (DLManagedTensor){
        .dl_tensor =
            {
                .data = array->data,
                .device = {kDLCPU, 0},
                .ndim = array->shape.rank,
                .dtype = {code_of(array->dtype), (uint8_t)(8 * ebb_dtype_size(array->dtype)), 1},
                .shape = array->shape.sizes,
                .strides = array->strides,
            },
        .manager_ctx = array,
        .deleter = delete_export,
    };
    PyObject *capsule = PyCapsule_New(managed, FRESH, destroy_capsule);
    if (!capsule)
        delete_export(managed);
    return capsule;
}

struct import {
    struct owner owner;
    DLManagedTensor *managed;
};

static void dispose_import(struct owner *owner)
{
    DLManagedTensor *managed = ((struct import *)owner)->managed;
    if (managed->deleter)
        managed->deleter(managed);
    free(owner);
}

static bool parse_description(const DLTensor *source, ebb_shape *shape, ebb_dtype *dtype)
{
    for (*dtype = 0; ebb_dtype_name(*dtype); ++*dtype)
        if (source->dtype.code == code_of(*dtype) &&
            source->dtype.bits == 8 * ebb_dtype_size(*dtype))
            break;
    if (!ebb_dtype_name(*dtype) || source->dtype.lanes != 1 ||
        source->device.device_type != kDLCPU || source->ndim > EBB_MAX_RANK) {
        PyErr_Format(
            PyExc_BufferError,
            "cannot use a DLPack tensor of rank %d with type code %d of %d bits on device type %d",
            source->ndim, source->dtype.code, source->dtype.bits, source->device.device_type);
        return false;
    }
    for (shape->rank = 0; shape->rank < source->ndim; shape->rank++)
        shape->sizes[shape->rank] = source->shape[shape->rank];
    return true;
}

static PyObject *from_dlpack(PyObject *module, PyObject *capsule)
{
    if (!PyCapsule_IsValid(capsule, FRESH))
        return PyErr_Format(PyExc_TypeError, "%R is no DLPack capsule, or was used before",
                            capsule);
    DLManagedTensor *managed = PyCapsule_GetPointer(capsule, FRESH);
    const DLTensor *source = &managed->dl_tensor;
    ebb_shape shape = {0};
    ebb_dtype dtype = EBB_FLOAT32;
    if (!parse_description(source, &shape, &dtype))
        return NULL;
    struct import *import = malloc(sizeof *import);
    if (!import)
        return PyErr_NoMemory();
    *import = (struct import){{.dispose = dispose_import}, managed};
    PyCapsule_SetName(capsule, USED);
    void *data = source->data ? (char *)source->data + source->byte_offset : NULL;
    struct session session;
    enter(&session, 0);
    return leave_with(&session,
                      ebb_wrap(context, data, shape, dtype,
                               (ebb_wrap_options){source->strides, defer_disposal, import}));
}

#else

static PyObject *unavailable(PyObject *module, PyObject *arguments)
{
    return PyErr_Format(PyExc_NotImplementedError,
                        "ebbgrad was built without DLPack: install its header (Debian's "
                        "libdlpack-dev), and then ebbgrad again");
}

#define to_dlpack unavailable
#define from_dlpack unavailable

#endif

PyMethodDef dlpack_functions[] = {
    {"to_dlpack", to_dlpack, METH_VARARGS},
    {"from_dlpack", from_dlpack, METH_O},
    {0},
};
