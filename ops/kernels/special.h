/* Special functions that libm lacks, one double at a time. */
#ifndef OPS_KERNELS_SPECIAL_H
#define OPS_KERNELS_SPECIAL_H

double ebbi_erfinv(double y);

/* libm's lgamma writes a global variable, which threads would race for. */
double ebbi_lgamma(double x);

enum { MOST_POLYGAMMA_ORDER = 32 };

/* Derivative number `order` + 1 of lgamma. */
double ebbi_polygamma(int order, double x);

/* The quantile function (inverse CDF) of the gamma distribution with this shape and a scale of 1.
 */
double ebbi_gamma_quantile(double shape, double probability);

#endif
