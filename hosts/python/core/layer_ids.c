/* The id of the path under which a Module is called. nn/_layer_paths.py works a path out once, and
 * a hash table here remembers it, since every layer's call asks. The GIL guards the table. */
#include "host.h"

struct entry {
    const PyObject *module; /* only an address, and NULL in a free entry */
    PyObject *reference;    /* a weak one, which tells a new module at the same address */
    int caller, layer;
};

/* Open addressing with linear probing, at most half full. */
static struct entry *entries;
static size_t room, used;

static PyObject *find_path;

static struct entry *probe(const PyObject *module, int caller)
{
    size_t place = (size_t)((((uintptr_t)module + (uint64_t)caller) * 0x9e3779b97f4a7c15) >> 32);
    for (;; place++) {
        struct entry *entry = &entries[place & (room - 1)];
        if (!entry->module || (entry->module == module && entry->caller == caller))
            return entry;
    }
}

static bool is_alive(const struct entry *entry)
{
    PyObject *referent = entry->module ? PyObject_CallNoArgs(entry->reference) : NULL;
    Py_XDECREF(referent);
    return referent && referent == entry->module;
}

/* Rehashing drops the dead, so modules that are made for one call do not grow the table. */
static bool make_room(void)
{
    if (2 * (used + 1) <= room)
        return true;
    size_t alive = 0, old_room = room, new_room = 64;
    for (size_t place = 0; place < room; place++)
        alive += is_alive(&entries[place]);
    while (new_room < 4 * alive)
        new_room *= 2;
    struct entry *old = entries, *fresh = PyMem_Calloc(new_room, sizeof *fresh);
    if (!fresh)
        return false;
    entries = fresh;
    room = new_room;
    used = alive;
    for (size_t place = 0; place < old_room; place++)
        if (is_alive(&old[place]))
            *probe(old[place].module, old[place].caller) = old[place];
        else
            Py_XDECREF(old[place].reference);
    PyMem_Free(old);
    return true;
}

static int ask_for_layer(PyObject *module, int caller)
{
    struct session session;
    enter(&session, 0);
    const char *outer = ebb_layer_path(context, caller);
    PyObject *path = leave(&session) ? PyObject_CallFunction(find_path, "Oy", module, outer) : NULL;
    const char *text = path ? PyBytes_AsString(path) : NULL;
    int layer = -1;
    if (text) {
        enter(&session, 0);
        layer = ebb_layer_id(context, text);
        layer = leave(&session) ? layer : -1;
    }
    Py_XDECREF(path);
    return layer;
}

int layer_of_module(PyObject *module, int caller)
{
    struct entry *entry = room ? probe(module, caller) : NULL;
    if (entry && is_alive(entry))
        return entry->layer;
    int layer = find_path ? ask_for_layer(module, caller) : caller;
    PyObject *reference = layer < 0 ? NULL : PyWeakref_NewRef(module, NULL);
    if (!reference)
        return -1;
    if (!make_room()) {
        Py_DECREF(reference);
        return layer;
    }
    entry = probe(module, caller);
    used += !entry->module;
    Py_XDECREF(entry->reference);
    *entry = (struct entry){module, reference, caller, layer};
    return layer;
}

static PyObject *forget_layers(PyObject *unused, PyObject *nothing)
{
    for (size_t place = 0; place < room; place++)
        Py_XDECREF(entries[place].reference);
    PyMem_Free(entries);
    entries = NULL;
    room = used = 0;
    Py_RETURN_NONE;
}

static PyObject *name_layers_with(PyObject *unused, PyObject *function)
{
    PyObject *old = find_path;
    find_path = Py_NewRef(function);
    Py_XDECREF(old);
    Py_RETURN_NONE;
}

PyMethodDef layer_id_functions[] = {
    {"name_layers_with", name_layers_with, METH_O,
     "Sets the function from a module and its caller's path to its own path."},
    {"forget_layers", forget_layers, METH_NOARGS,
     "Makes each module's next call ask for its path."},
    {0},
};
