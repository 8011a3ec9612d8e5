/* Reads arrays' dtypes, sizes and strides here, since asking for them in Python would take longer than a small
 * kernel. cffi calls this without the GIL: it only reads, and the tuples keep every object alive. */
#include <Python.h>

#include "ndarrays.h"

/* The public fields of PyArray_Descr and PyArrayObject, which NumPy 2's ABI fixes. */
typedef struct {
    PyObject_HEAD
    PyTypeObject *scalar_type;
    char kind, code, byte_order;
} numpy_dtype;

typedef struct {
    PyObject_HEAD
    char *data;
    int rank;
    int64_t *sizes, *strides;
    PyObject *base;
    numpy_dtype *dtype;
    int flags;
} numpy_array;

enum { NUMPY_WRITEABLE = 0x400 };

typedef union {
    double real;
    int64_t integer;
} number;

static zimt_tensor view_of(PyObject *object, const zimt_port *port) {
    numpy_array *array = (numpy_array *)object;
    return (zimt_tensor){array->data, array->sizes, array->strides, port->dtype, array->rank, ZIMT_DEVICE_CPU};
}

/* A tensor without data if the object is not of the port's kind. */
static zimt_tensor input_of(const zimt_binding *binding, int64_t position, PyObject *object, number *storage) {
    const zimt_port *port = &binding->program->inputs[position];
    if ((uintptr_t)Py_TYPE(object) == binding->ndarray_type) {
        const numpy_array *array = (numpy_array *)object;
        if ((uintptr_t)array->dtype->scalar_type == binding->scalar_types[position] &&
            array->dtype->byte_order != '>' && (!port->written || array->flags & NUMPY_WRITEABLE))
            return view_of(object, port);
    } else if ((uintptr_t)Py_TYPE(object) == binding->scalar_types[position] && !port->written) {
        return (zimt_tensor){.data = object + 1, .dtype = port->dtype}; /* a NumPy scalar's value follows its head */
    } else if (PyFloat_CheckExact(object)) {
        storage->real = PyFloat_AS_DOUBLE(object);
        return (zimt_tensor){.data = storage, .dtype = ZIMT_FLOAT + 8};
    } else if (PyLong_CheckExact(object)) {
        int overflow;
        storage->integer = PyLong_AsLongLongAndOverflow(object, &overflow);
        if (!overflow) return (zimt_tensor){.data = storage, .dtype = ZIMT_INT + 8};
    }
    return (zimt_tensor){.dtype = -1};
}

int64_t zimt_run_arrays(const zimt_binding *binding, uintptr_t inputs, zimt_tensor *outputs, zimt_error *error) {
    int64_t count = binding->program->input_count, given = PyTuple_GET_SIZE((PyObject *)inputs);
    zimt_tensor tensors[count + 1];
    number numbers[count + 1];
    for (int64_t position = 0; position < count; position++) {
        PyObject *object = given == count ? PyTuple_GET_ITEM((PyObject *)inputs, position) : Py_None;
        tensors[position] = input_of(binding, position, object, &numbers[position]);
    }
    return zimt_run(binding->program, binding->context, tensors, outputs, error);
}

int64_t zimt_run_into_arrays(const zimt_binding *binding, uintptr_t inputs, uintptr_t outputs) {
    const zimt_program *program = binding->program;
    zimt_tensor tensors[program->output_count + 1];
    for (int64_t position = 0; position < program->output_count; position++)
        tensors[position] = view_of(PyTuple_GET_ITEM((PyObject *)outputs, position), &program->outputs[position]);
    return zimt_run_arrays(binding, inputs, tensors, NULL);
}
