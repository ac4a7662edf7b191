/* Separable resampling: for each row of the result, a vectorised vertical pass into one line, and
 * then a scalar horizontal pass. */
#include "ops/kernels/conv/resample.h"

#include "ops/kernels/vector/simd.h"

static void blend_rows(real *line, const real *plane, int64_t width, const struct sources *rows)
{
    memset(line, 0, (size_t)width * sizeof *line);
    for (int64_t step = 0; step < rows->count; step++) {
        const real *row = plane + (rows->first + step) * width;
        vector weight = splat((real)rows->weights[step]);
        FOR_VECTORS(width,
                    store(line + index,
                          multiply_add(load(row + index, lanes), weight, load(line + index, lanes)),
                          lanes));
    }
}

static void resample(void *job, int64_t begin, int64_t end, int part)
{
    const struct resampling *map = job;
    int64_t width = map->from_size[WIDTH];
    real *line = (real *)map->lines + part * width;
    for (int64_t row = begin; row < end; row++) {
        const real *plane =
            (const real *)map->from + row / map->to_size[HEIGHT] * area(map->from_size);
        blend_rows(line, plane, width, &map->sources[HEIGHT][row % map->to_size[HEIGHT]]);
        real *result = (real *)map->to + row * map->to_size[WIDTH];
        for (int64_t column = 0; column < map->to_size[WIDTH]; column++) {
            const struct sources *columns = &map->sources[WIDTH][column];
            double sum = 0;
            for (int64_t step = 0; step < columns->count; step++)
                sum += columns->weights[step] * line[columns->first + step];
            result[column] = (real)sum;
        }
    }
}

const struct resample_kernels VARIANT(resample) = {resample};
