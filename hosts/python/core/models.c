/* Bindings for libebbgrad-models, whose objects are capsules here. Texts cross as UTF-8 bytes. */
#include "host.h"

#if EBB_HAVE_MODELS

#include <ebbgrad_models.h>

#define CAPSULE_KIND(kind)                                                                   \
    static void free_##kind(void *object)                                                    \
    {                                                                                        \
        ebb_##kind##_free(object);                                                           \
    }                                                                                        \
    static const struct capsule_kind kind##_kind = {"ebbgrad." #kind, free_##kind};          \
    static int parse_##kind(PyObject *capsule, void *object)                                 \
    {                                                                                        \
        return (*(void **)object = PyCapsule_GetPointer(capsule, kind##_kind.name)) != NULL; \
    }

CAPSULE_KIND(tokenizer)
CAPSULE_KIND(lm)
CAPSULE_KIND(generation)
CAPSULE_KIND(tuning)

/* A tokenizer, or a model that has one. */
struct vocabulary {
    ebb_tokenizer *tokenizer;
    ebb_lm *lm;
};

static int parse_vocabulary(PyObject *capsule, void *destination)
{
    struct vocabulary *vocabulary = destination;
    *vocabulary = (struct vocabulary){0};
    return PyCapsule_IsValid(capsule, lm_kind.name)
               ? parse_lm(capsule, &vocabulary->lm)
               : parse_tokenizer(capsule, &vocabulary->tokenizer);
}

/* During a turn. */
static ebb_tokenizer *tokenizer_of(struct vocabulary vocabulary)
{
    return vocabulary.lm ? ebb_lm_tokenizer(vocabulary.lm) : vocabulary.tokenizer;
}

/* The text is copied within the turn, since another thread's could overwrite it. */
static PyObject *leave_with_text(struct session *session, ebb_text text)
{
    char *copy = malloc(text.bytes + 1);
    if (copy && text.bytes)
        memcpy(copy, text.data, text.bytes);
    PyObject *result = !leave(session) ? NULL
                       : copy          ? PyUnicode_FromStringAndSize(copy, (Py_ssize_t)text.bytes)
                                       : PyErr_NoMemory();
    free(copy);
    return result;
}

static PyObject *open_tokenizer(PyObject *module, PyObject *arguments)
{
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with_capsule(&session, ebb_tokenizer_open(context, path), &tokenizer_kind);
}

static PyObject *tokenize(PyObject *module, PyObject *arguments)
{
    struct vocabulary vocabulary;
    const char *text = NULL;
    Py_ssize_t bytes = 0;
    int special = 0, bare = 0, is_prompt = 0;
    if (!PyArg_ParseTuple(arguments, "O&s#pp|p", parse_vocabulary, &vocabulary, &text, &bytes,
                          &special, &bare, &is_prompt))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with(&session, ebb_tokenize(tokenizer_of(vocabulary), text, (size_t)bytes,
                                             (ebb_tokenize_options){special, bare, is_prompt}));
}

static PyObject *tokenize_chat(PyObject *module, PyObject *arguments)
{
    struct vocabulary vocabulary;
    PyObject *pairs = NULL, *result = NULL;
    int special = 0, generation_prompt = 0;
    if (!PyArg_ParseTuple(arguments, "O&O!pp", parse_vocabulary, &vocabulary, &PyTuple_Type, &pairs,
                          &special, &generation_prompt))
        return NULL;
    const Py_ssize_t count = PyTuple_Size(pairs);
    ebb_message *messages =
        count < INT_MAX ? PyMem_Calloc((size_t)count + 1, sizeof *messages) : NULL;
    if (!messages)
        return PyErr_NoMemory();
    for (Py_ssize_t index = 0, bytes = 0; index < count && !PyErr_Occurred(); index++)
        if (PyArg_ParseTuple(PyTuple_GetItem(pairs, index),
                             "ss#;a message's role and content must be str", &messages[index].role,
                             &messages[index].content, &bytes))
            messages[index].bytes = (size_t)bytes;
    if (!PyErr_Occurred()) {
        struct session session;
        enter(&session, LONG_CALL);
        ebb_tensor both[2];
        both[0] = ebb_tokenize_chat(tokenizer_of(vocabulary), messages, (int)count,
                                    (ebb_chat_options){special, generation_prompt}, &both[1]);
        result = leave_with_all(&session, (ebb_tensors){both, 2});
    }
    PyMem_Free(messages);
    return result;
}

static PyObject *detokenize(PyObject *module, PyObject *arguments)
{
    struct vocabulary vocabulary;
    ebb_tensor ids = EBB_NONE;
    int special = 0;
    if (!PyArg_ParseTuple(arguments, "O&O&p", parse_vocabulary, &vocabulary, parse_optional_tensor,
                          &ids, &special))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with_text(&session, ebb_detokenize(tokenizer_of(vocabulary), ids, special));
}

static PyObject *open_lm(PyObject *module, PyObject *arguments)
{
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with_capsule(&session, ebb_lm_open(context, path), &lm_kind);
}

static PyObject *run_on_two(PyObject *arguments,
                            ebb_tensor (*run)(const ebb_lm *, ebb_tensor, ebb_tensor))
{
    ebb_lm *lm = NULL;
    ebb_tensor ids = EBB_NONE, other = EBB_NONE;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", parse_lm, &lm, parse_optional_tensor, &ids,
                          parse_optional_tensor, &other))
        return NULL;
    struct session session;
    enter_interruptible(&session);
    return leave_with(&session, run(lm, ids, other));
}

static PyObject *lm_logits(PyObject *module, PyObject *arguments)
{
    return run_on_two(arguments, ebb_lm_logits);
}

static PyObject *lm_loss(PyObject *module, PyObject *arguments)
{
    return run_on_two(arguments, ebb_lm_loss);
}

static PyObject *lm_cache(PyObject *module, PyObject *arguments)
{
    ebb_lm *lm = NULL;
    int64_t batch = 0, length = 0;
    if (!PyArg_ParseTuple(arguments, "O&LL", parse_lm, &lm, &batch, &length))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with(&session, ebb_lm_cache(lm, batch, length));
}

static PyObject *lm_parameters(PyObject *module, PyObject *capsule)
{
    ebb_lm *lm = NULL;
    if (!parse_lm(capsule, &lm))
        return NULL;
    struct session session;
    enter(&session, 0);
    return leave_with_capsule(&session, ebb_named_parameters(ebb_lm_module(lm)), &dict_kind);
}

static PyObject *set_lm_training(PyObject *module, PyObject *arguments)
{
    ebb_lm *lm = NULL;
    int training = 0;
    if (!PyArg_ParseTuple(arguments, "O&p", parse_lm, &lm, &training))
        return NULL;
    struct session session;
    enter(&session, 0);
    ebb_set_training(ebb_lm_module(lm), training);
    return leave_with_none(&session);
}

static PyObject *add_adapter(PyObject *module, PyObject *arguments)
{
    ebb_lm *lm = NULL;
    ebb_adapter_options options = {0};
    if (!PyArg_ParseTuple(arguments, "O&(Ldz)", parse_lm, &lm, &options.rank, &options.alpha,
                          &options.targets))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_lm_add_adapter(lm, options);
    return leave_with_none(&session);
}

static PyObject *transfer_adapter(PyObject *module, PyObject *arguments)
{
    ebb_lm *lm = NULL;
    const char *folder = NULL;
    int saves = 0;
    if (!PyArg_ParseTuple(arguments, "O&yp", parse_lm, &lm, &folder, &saves))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    if (saves)
        ebb_lm_save_adapter(lm, folder);
    else
        ebb_lm_load_adapter(lm, folder);
    return leave_with_none(&session);
}

static PyObject *begin_generation(PyObject *module, PyObject *arguments)
{
    ebb_lm *lm = NULL;
    ebb_tensor prompt = EBB_NONE;
    ebb_generation_options options = {0};
    if (!PyArg_ParseTuple(arguments, "O&O&LddK", parse_lm, &lm, parse_optional_tensor, &prompt,
                          &options.tokens, &options.temperature, &options.top_p, &options.seed))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with_capsule(&session, ebb_generation_begin(lm, prompt, options),
                              &generation_kind);
}

static PyObject *next_piece(PyObject *module, PyObject *capsule)
{
    ebb_generation *generation = NULL;
    if (!parse_generation(capsule, &generation))
        return NULL;
    struct session session;
    enter_interruptible(&session);
    ebb_piece piece;
    if (!ebb_generation_next(generation, &piece))
        return leave_with_none(&session);
    return Py_BuildValue("LN", (long long)piece.id, leave_with_text(&session, piece.text));
}

static PyObject *describe_data(ebb_data_summary summary)
{
    return Py_BuildValue("LLLLL", summary.context, summary.sequences, summary.tokens,
                         summary.cut_rows, summary.skipped_rows);
}

static PyObject *evaluate_lm(PyObject *module, PyObject *arguments)
{
    ebb_lm *lm = NULL;
    const char *data = NULL;
    int64_t length = 0;
    int special = 0;
    if (!PyArg_ParseTuple(arguments, "O&yLp", parse_lm, &lm, &data, &length, &special))
        return NULL;
    struct session session;
    enter_interruptible(&session);
    ebb_data_summary summary;
    const double loss = ebb_lm_evaluate(lm, data, (ebb_data_options){length, special}, &summary);
    return leave(&session) ? Py_BuildValue("dN", loss, describe_data(summary)) : NULL;
}

static PyObject *begin_tuning(PyObject *module, PyObject *arguments)
{
    ebb_lm *lm = NULL;
    const char *data = NULL, *folder = NULL;
    Py_ssize_t bytes = 0;
    ebb_tuning_options options = {0};
    int special = 0;
    if (!PyArg_ParseTuple(arguments, "O&yz#z#(Ldz)LpdLLLLK", parse_lm, &lm, &data, &folder, &bytes,
                          &options.validation, &bytes, &options.adapter.rank,
                          &options.adapter.alpha, &options.adapter.targets, &options.data.context,
                          &special, &options.learning_rate, &options.epochs, &options.steps,
                          &options.batch, &options.accumulate, &options.seed))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    options.data.special = special;
    options.world = joined_world;
    ebb_tuning *tuning = ebb_tuning_begin(lm, data, folder, options);
    const ebb_tuning_state state = tuning ? *ebb_tuning_state_of(tuning) : (ebb_tuning_state){0};
    PyObject *capsule = leave_with_capsule(&session, tuning, &tuning_kind);
    return capsule ? Py_BuildValue("NNN", capsule, describe_data(state.data),
                                   describe_data(state.validation_data))
                   : NULL;
}

static PyObject *step_tuning(PyObject *module, PyObject *capsule)
{
    ebb_tuning *tuning = NULL;
    if (!parse_tuning(capsule, &tuning))
        return NULL;
    struct session session;
    enter_interruptible(&session);
    if (!ebb_tuning_step(tuning))
        return leave_with_none(&session);
    const ebb_tuning_state state = *ebb_tuning_state_of(tuning);
    return leave(&session) ? Py_BuildValue("LLdLdd", state.step, state.steps, state.loss,
                                           state.tokens, state.seconds, state.validation_loss)
                           : NULL;
}

static PyObject *export_lm(PyObject *module, PyObject *arguments)
{
    ebb_lm *lm = NULL;
    const char *path = NULL, *type = NULL;
    int adapter_only = 0;
    if (!PyArg_ParseTuple(arguments, "O&yzp", parse_lm, &lm, &path, &type, &adapter_only))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_lm_export(lm, path, (ebb_export_options){type, adapter_only});
    return leave_with_none(&session);
}

PyMethodDef model_functions[] = {
    {"open_tokenizer", open_tokenizer, METH_VARARGS},
    {"tokenize", tokenize, METH_VARARGS, "Takes a tokenizer, or a model that has one."},
    {"tokenize_chat", tokenize_chat, METH_VARARGS, "Gives the ids and the labels."},
    {"detokenize", detokenize, METH_VARARGS},
    {"open_lm", open_lm, METH_VARARGS},
    {"lm_logits", lm_logits, METH_VARARGS},
    {"lm_loss", lm_loss, METH_VARARGS},
    {"lm_cache", lm_cache, METH_VARARGS},
    {"lm_parameters", lm_parameters, METH_O},
    {"set_lm_training", set_lm_training, METH_VARARGS},
    {"add_adapter", add_adapter, METH_VARARGS},
    {"transfer_adapter", transfer_adapter, METH_VARARGS, "Saves or loads it."},
    {"begin_generation", begin_generation, METH_VARARGS},
    {"next_piece", next_piece, METH_O},
    {"evaluate_lm", evaluate_lm, METH_VARARGS},
    {"begin_tuning", begin_tuning, METH_VARARGS, "Gives it, and both data files' summaries."},
    {"step_tuning", step_tuning, METH_O},
    {"export_lm", export_lm, METH_VARARGS},
    {0},
};

#else

PyMethodDef model_functions[] = {{0}};

#endif
