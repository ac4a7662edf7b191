/* Sharing memory through DLPack capsules. */
#include "host.h"

#if EBB_HAVE_DLPACK

#include <dlpack/dlpack.h>

#define PLAIN "dltensor"
#define VERSIONED "dltensor_versioned"

/* DLPack 1.0's DLManagedTensorVersioned, which older headers lack. */
struct versioned {
    uint32_t major, minor;
    void *manager_ctx;
    void (*deleter)(struct versioned *self);
    uint64_t flags;
    DLTensor dl_tensor;
};

enum { MAJOR_VERSION = 1, READ_ONLY = 1 };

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

/* A consumer may call a deleter on any thread, with or without the GIL. */
static void end_export(const ebb_array *pinned, void *managed)
{
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        release_soon(EBB_NONE, pinned);
        PyGILState_Release(state);
    }
    free(managed);
}

static void delete_plain(DLManagedTensor *managed)
{
    end_export(managed->manager_ctx, managed);
}

static void delete_versioned(struct versioned *managed)
{
    end_export(managed->manager_ctx, managed);
}

static void destroy_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, PLAIN))
        delete_plain(PyCapsule_GetPointer(capsule, PLAIN));
    if (PyCapsule_IsValid(capsule, VERSIONED))
        delete_versioned(PyCapsule_GetPointer(capsule, VERSIONED));
}

static PyObject *to_dlpack(PyObject *module, PyObject *arguments)
{
    struct tensor_object *tensor = NULL;
    int is_versioned = 0, read_only = 0;
    if (!PyArg_ParseTuple(arguments, "O!pp", tensor_base, &tensor, &is_versioned, &read_only))
        return NULL;
    union {
        DLManagedTensor plain;
        struct versioned versioned;
    } *managed = malloc(sizeof *managed);
    if (!managed)
        return PyErr_NoMemory();
    struct session session;
    enter(&session, 0);
    ebb_array *array = (ebb_array *)ebb_pin(tensor->is.handle, EBB_READ);
    if (!leave(&session)) {
        free(managed);
        return NULL;
    }
    const DLTensor description = {
        .data = array->data,
        .device = {kDLCPU, 0},
        .ndim = array->shape.rank,
        .dtype = {code_of(array->dtype), (uint8_t)(8 * ebb_dtype_size(array->dtype)), 1},
        .shape = array->shape.sizes,
        .strides = array->strides,
    };
    if (is_versioned)
        managed->versioned = (struct versioned){
            MAJOR_VERSION, 0, array, delete_versioned, read_only ? READ_ONLY : 0, description};
    else
        managed->plain = (DLManagedTensor){description, array, delete_plain};
    PyObject *capsule = PyCapsule_New(managed, is_versioned ? VERSIONED : PLAIN, destroy_capsule);
    if (!capsule)
        end_export(array, managed);
    return capsule;
}

/* It has one of the two. */
struct import {
    struct owner owner;
    DLManagedTensor *plain;
    struct versioned *versioned;
};

static void dispose_import(struct owner *owner)
{
    const struct import *import = (struct import *)owner;
    if (import->plain && import->plain->deleter)
        import->plain->deleter(import->plain);
    if (import->versioned && import->versioned->deleter)
        import->versioned->deleter(import->versioned);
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
    DLManagedTensor *plain =
        PyCapsule_IsValid(capsule, PLAIN) ? PyCapsule_GetPointer(capsule, PLAIN) : NULL;
    struct versioned *versioned =
        PyCapsule_IsValid(capsule, VERSIONED) ? PyCapsule_GetPointer(capsule, VERSIONED) : NULL;
    if (!plain && !versioned)
        return PyErr_Format(PyExc_TypeError, "%R is no DLPack capsule, or was used before",
                            capsule);
    if (versioned && versioned->major != MAJOR_VERSION)
        return PyErr_Format(PyExc_BufferError, "cannot use a capsule of DLPack %u",
                            versioned->major);
    const DLTensor *source = plain ? &plain->dl_tensor : &versioned->dl_tensor;
    ebb_shape shape = {0};
    ebb_dtype dtype = EBB_FLOAT32;
    if (!parse_description(source, &shape, &dtype))
        return NULL;
    struct import *import = malloc(sizeof *import);
    if (!import)
        return PyErr_NoMemory();
    *import = (struct import){{.dispose = dispose_import}, plain, versioned};
    PyCapsule_SetName(capsule, plain ? "used_" PLAIN : "used_" VERSIONED);
    void *data = source->data ? (char *)source->data + source->byte_offset : NULL;
    struct session session;
    enter(&session, 0);
    return leave_with(&session,
                      ebb_wrap(context, data, shape, dtype,
                               (ebb_wrap_options){source->strides, defer_disposal, import,
                                                  versioned && (versioned->flags & READ_ONLY)}));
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
