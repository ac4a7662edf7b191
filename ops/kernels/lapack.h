/* The factorisations of one matrix, by the LAPACK that OpenBLAS carries. Matrices are column-major
 * doubles with no gaps, and none is empty. Call these inside ebbi_with_blas.
 *
 * Each returns LAPACK's `info`, which is positive if the matrix is not as the routine needs. */
#ifndef OPS_KERNELS_LAPACK_H
#define OPS_KERNELS_LAPACK_H

#include "ebbgrad/base.h"

/* Room for a routine's own use. A call with no `reals` only sets how much that must be. */
struct workspace {
    double *reals;
    int *integers;
    int real_count, integer_count;
};

/* The lower triangle of `a` becomes its Cholesky factor. */
int ebbi_lapack_cholesky(int n, double *a);

/* `a` becomes its LU factors, with n row exchanges in `pivots`, counted from 1. */
int ebbi_lapack_lu(int n, double *a, int *pivots);

/* `b`, [n, columns], becomes the solution, from those factors or from a triangle. */
int ebbi_lapack_solve_lu(int n, int columns, const double *factors, const int *pivots, double *b);
int ebbi_lapack_solve_triangle(int n, int columns, const double *a, double *b, bool upper,
                               bool unit);

/* The inverse, from the LU factors. */
int ebbi_lapack_invert_lu(int n, const double *factors, const int *pivots, double *inverse);

/* Householder QR, for m >= n. The first n columns of `q`, [m, width], are the matrix.
 * ebbi_lapack_qr leaves R and the reflectors there, and ebbi_lapack_form_q turns those into Q. The
 * first function sets how much room the other two need. */
int ebbi_lapack_qr_room(int m, int n, int width, struct workspace *work);
int ebbi_lapack_qr(int m, int n, double *q, double *scales, struct workspace *work);
int ebbi_lapack_form_q(int m, int n, int width, double *q, const double *scales,
                       struct workspace *work);

/* Destroys `a`. With `full`, `u` and `vh` are square. */
int ebbi_lapack_svd(int m, int n, bool full, double *a, double *u, double *s, double *vh,
                    struct workspace *work);
int ebbi_lapack_single_svd(int m, int n, bool full, float *a, float *u, float *s, float *vh,
                           struct workspace *work);

/* From one triangle of `a`, which becomes the eigenvectors. */
int ebbi_lapack_eigh(int n, bool upper, double *a, double *values, struct workspace *work);

#endif
