/* Tensors as text, in aligned columns. */
#include <inttypes.h>
#include <math.h>

#include "ebbgrad/tensor.h"
#include "runtime/context.h"
#include "runtime/dtype.h"

/* Above ABRIDGE_ABOVE elements, only the first and last EDGE_ITEMS of each dimension are shown. */
enum { ABRIDGE_ABOVE = 1000, EDGE_ITEMS = 3, LINE_WIDTH = 80, ELEMENT_CHARACTERS = 40 };

#define PREFIX "tensor("

/* Text goes to `stream` if there is one, else into `text`. */
struct printer {
    FILE *stream;
    char *text;
    size_t capacity, length;

    const ebb_array *array;
    bool abridged, fractional;
    double smallest, largest; /* among the finite magnitudes other than 0 */
    int width;
};

EBB_PRINTF(2, 3) static void emit(struct printer *printer, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    size_t room = printer->capacity > printer->length ? printer->capacity - printer->length : 0;
    int length = printer->stream ? vfprintf(printer->stream, format, values)
                                 : vsnprintf(room ? printer->text + printer->length : NULL, room,
                                             format, values);
    va_end(values);
    printer->length += length > 0 ? (size_t)length : 0;
}

static int format_element(const struct printer *printer, const char *element, char *text)
{
    ebb_dtype dtype = printer->array->dtype;
    if (dtype == EBB_BOOL)
        return snprintf(text, ELEMENT_CHARACTERS, "%s", *element ? "true" : "false");
    if (!ebb_dtype_is_floating(dtype))
        return snprintf(text, ELEMENT_CHARACTERS, "%" PRId64, ebbi_load_integer(element, dtype));
    double value = ebbi_load_real(element, dtype);
    if (!isfinite(value))
        return snprintf(text, ELEMENT_CHARACTERS, "%s",
                        isnan(value) ? "nan"
                        : value > 0  ? "inf"
                                     : "-inf");
    if (printer->largest >= 1e8 || printer->smallest < 1e-4)
        return snprintf(text, ELEMENT_CHARACTERS, "%.4e", value);
    return snprintf(text, ELEMENT_CHARACTERS, printer->fractional ? "%.4f" : "%.0f.", value);
}

static void measure_range(struct printer *printer, const char *element)
{
    double magnitude = fabs(ebbi_load_real(element, printer->array->dtype));
    if (!isfinite(magnitude) || magnitude == 0)
        return;
    printer->smallest = fmin(printer->smallest, magnitude);
    printer->largest = fmax(printer->largest, magnitude);
    printer->fractional |= magnitude != floor(magnitude);
}

static void measure_width(struct printer *printer, const char *element)
{
    char text[ELEMENT_CHARACTERS];
    printer->width = (int)maximum(printer->width, format_element(printer, element, text));
}

/* The next index to show along `dim`. */
static int64_t next_shown(const struct printer *printer, int dim, int64_t index)
{
    int64_t resume = printer->array->shape.sizes[dim] - EDGE_ITEMS;
    return printer->abridged && index + 1 == EDGE_ITEMS ? maximum(resume, EDGE_ITEMS) : index + 1;
}

static const char *step(const struct printer *printer, const char *data, int dim, int64_t index)
{
    const ebb_array *array = printer->array;
    return data + (size_t)(index * array->strides[dim]) * ebb_dtype_size(array->dtype);
}

static void visit_shown(struct printer *printer, const char *data, int dim,
                        void (*visit)(struct printer *, const char *))
{
    const ebb_shape *shape = &printer->array->shape;
    if (dim == shape->rank) {
        visit(printer, data);
        return;
    }
    for (int64_t index = 0; index < shape->sizes[dim]; index = next_shown(printer, dim, index))
        visit_shown(printer, step(printer, data, dim, index), dim + 1, visit);
}

static void emit_separator(struct printer *printer, int dim, int64_t shown)
{
    int indent = (int)sizeof PREFIX + dim;
    int inner_rank = printer->array->shape.rank - 1 - dim;
    int per_line = (int)maximum((LINE_WIDTH - indent) / (printer->width + 2), 1);
    if (inner_rank == 0 && shown % per_line != 0)
        emit(printer, ", ");
    else
        emit(printer, ",\n%s%*s", inner_rank > 1 ? "\n" : "", indent, "");
}

static void emit_elements(struct printer *printer, const char *data, int dim)
{
    const ebb_shape *shape = &printer->array->shape;
    if (dim == shape->rank) {
        char text[ELEMENT_CHARACTERS];
        format_element(printer, data, text);
        emit(printer, "%*s", printer->width, text);
        return;
    }
    emit(printer, "[");
    for (int64_t index = 0, shown = 0; index < shape->sizes[dim];) {
        emit_elements(printer, step(printer, data, dim, index), dim + 1);
        int64_t next = next_shown(printer, dim, index);
        if (next > index + 1) {
            emit_separator(printer, dim, ++shown);
            emit(printer, "...");
        }
        if (next < shape->sizes[dim])
            emit_separator(printer, dim, ++shown);
        index = next;
    }
    emit(printer, "]");
}

/* Ends the pin. */
static void emit_data(struct printer *printer, struct tensor *tensor)
{
    printer->array = &tensor->array;
    printer->abridged = element_count(&tensor->array.shape) > ABRIDGE_ABOVE;
    printer->smallest = INFINITY;
    visit_shown(printer, printer->array->data, 0, measure_range);
    visit_shown(printer, printer->array->data, 0, measure_width);
    emit_elements(printer, printer->array->data, 0);
    tensor_unpin(tensor);
}

static void emit_tensor(struct printer *printer, ebb_tensor x)
{
    struct tensor *tensor = handle_peek(x);
    if (!tensor) {
        emit(printer, "<%s tensor>", ebb_is_none(x) ? "no" : ebb_is_failed(x) ? "failed" : "stale");
        return;
    }
    const ebb_array layout = tensor->array;
    emit(printer, PREFIX);
    if (!tensor->storage)
        emit(printer, "no data");
    else if (storage_is_meta(tensor->storage))
        emit(printer, "..., device=meta");
    else if (element_count(&tensor->array.shape) == 0)
        emit(printer, "[]");
    else if (ebbi_tensor_pin(ebb_context_of(x), tensor))
        emit_data(printer, tensor);
    else
        emit(printer, "its data cannot be rebuilt or read");
    emit(printer, ", shape=%s, dtype=%s)", SHAPE_TEXT(layout.shape), ebb_dtype_name(layout.dtype));
}

size_t ebb_format(ebb_tensor x, char *text, size_t capacity)
{
    struct printer printer = {.text = text, .capacity = text ? capacity : 0};
    emit_tensor(&printer, x);
    return printer.length;
}

void ebb_print(ebb_tensor x, FILE *stream)
{
    struct printer printer = {.stream = stream};
    emit_tensor(&printer, x);
    emit(&printer, "\n");
}
