/* The cubic convolution kernel of Keys (1981). */
#ifndef OPS_IMAGE_CUBIC_H
#define OPS_IMAGE_CUBIC_H

#include <math.h>

/* Its parameter: as OpenCV and PyTorch have it, and as Pillow and PyTorch's antialiasing do. */
#define SHARP_CUBIC (-0.75)
#define SMOOTH_CUBIC (-0.5)

static inline double cubic_weight(double distance, double a)
{
    const double x = fabs(distance);
    return x < 1   ? ((a + 2) * x - (a + 3)) * x * x + 1
           : x < 2 ? (((x - 5) * x + 8) * x - 4) * a
                   : 0;
}

static inline double cubic_slope(double distance, double a)
{
    const double x = fabs(distance);
    const double slope = x < 1   ? (3 * (a + 2) * x - 2 * (a + 3)) * x
                         : x < 2 ? ((3 * x - 10) * x + 8) * a
                                 : 0;
    return distance < 0 ? -slope : slope;
}

#endif
