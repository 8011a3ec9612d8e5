#include <Python.h>

#include "dlpack.h"

enum { MAJOR_VERSION = 1, MAX_RANK = 32 };
static const char PLAIN[] = "dltensor", VERSIONED[] = "dltensor_versioned";

typedef struct plain {
    dlpack_tensor tensor;
    PyObject *owner;
    void (*deleter)(struct plain *);
} plain;

typedef struct versioned {
    uint32_t major, minor;
    PyObject *owner;
    void (*deleter)(struct versioned *);
    uint64_t flags;
    dlpack_tensor tensor;
} versioned;

typedef struct {
    uint32_t major, minor;
    void *older, *allocate, *to_managed, *from_managed;
    int (*view)(void *object, dlpack_tensor *tensor);
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
} exchange_table;

/* As in NumPy, a tensor that cannot say whether it is read-only is taken to be. */
int zimt_view_capsule(uintptr_t capsule, dlpack_view *view) {
    PyObject *object = (PyObject *)capsule;
    if (PyCapsule_IsValid(object, PLAIN)) {
        *view = (dlpack_view){((plain *)PyCapsule_GetPointer(object, PLAIN))->tensor, NULL, 0};
        return 1;
    }
    versioned *managed = PyCapsule_IsValid(object, VERSIONED) ? PyCapsule_GetPointer(object, VERSIONED) : NULL;
    if (!managed || managed->major != MAJOR_VERSION) return 0;
    *view = (dlpack_view){managed->tensor, NULL, !(managed->flags & DLPACK_READ_ONLY)};
    return 1;
}

int zimt_view_by_table(uintptr_t table, uintptr_t tensor, dlpack_view *view) {
    PyGILState_STATE state = PyGILState_Ensure();
    exchange_table *functions = PyCapsule_GetPointer((PyObject *)table, "dlpack_exchange_api");
    int viewed = functions && functions->major == MAJOR_VERSION && functions->view &&
                 !functions->view((void *)tensor, &view->tensor) &&
                 (view->tensor.device_type != DLPACK_CUDA ||
                  !functions->current_stream(DLPACK_CUDA, view->tensor.device_id, &view->stream));
    view->writable = 1;
    PyErr_Clear();
    PyGILState_Release(state);
    return viewed;
}

static void drop(void *memory, PyObject *owner) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(owner);
        PyGILState_Release(state);
    }
    free(memory);
}

static void drop_plain(plain *self) { drop(self, self->owner); }
static void drop_versioned(versioned *self) { drop(self, self->owner); }

/* A consumer renames the capsule, and calls the deleter itself. */
static void drop_if_unused(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, PLAIN)) drop_plain(PyCapsule_GetPointer(capsule, PLAIN));
    if (PyCapsule_IsValid(capsule, VERSIONED)) drop_versioned(PyCapsule_GetPointer(capsule, VERSIONED));
}

int zimt_make_capsule(uintptr_t list, uintptr_t owner, const dlpack_tensor *tensor, int is_versioned) {
    struct {
        union {
            plain plain;
            versioned versioned;
        } as;
        int64_t sizes[MAX_RANK], strides[MAX_RANK];
    } *made = malloc(sizeof *made);
    if (!made) return 0;
    dlpack_tensor own = *tensor;
    own.sizes = memcpy(made->sizes, tensor->sizes, (size_t)own.rank * sizeof(int64_t));
    own.strides = memcpy(made->strides, tensor->strides, (size_t)own.rank * sizeof(int64_t));
    if (is_versioned) made->as.versioned = (versioned){MAJOR_VERSION, 0, (PyObject *)owner, drop_versioned, 0, own};
    else made->as.plain = (plain){own, (PyObject *)owner, drop_plain};

    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *capsule = PyCapsule_New(made, is_versioned ? VERSIONED : PLAIN, drop_if_unused);
    if (capsule) Py_INCREF((PyObject *)owner);
    else free(made);
    int appended = capsule && !PyList_Append((PyObject *)list, capsule);
    Py_XDECREF(capsule);
    PyErr_Clear();
    PyGILState_Release(state);
    return appended;
}
