/* LAPACK through its Fortran interface, which needs no header: every argument is a pointer, and the
 * length of each character argument follows at the end. */
#include "ops/kernels/lapack.h"

#include <math.h>
#include <pthread.h>

#include "ops/kernels/gemm/blas.h"

typedef const int *size;
typedef const char *option;

void dpotrf_(option, size, double *, size, int *, size_t);
void dgetrf_(size, size, double *, size, int *, int *);
void dgetrs_(option, size, size, const double *, size, const int *, double *, size, int *, size_t);
void dtrsm_(option, option, option, option, size, size, const double *, const double *, size,
            double *, size, size_t, size_t, size_t, size_t);
void dgeqrf_(size, size, double *, size, double *, double *, size, int *);
void dorgqr_(size, size, size, double *, size, const double *, double *, size, int *);
void dgesdd_(option, size, size, double *, size, double *, double *, size, double *, size, double *,
             size, int *, int *, size_t);
void dsyevd_(option, option, size, double *, size, double *, double *, size, int *, size, int *,
             size_t, size_t);

#define FOR_EACH_ROUTINE(DO) \
    DO(dpotrf_) DO(dgetrf_) DO(dgetrs_) DO(dtrsm_) DO(dgeqrf_) DO(dorgqr_) DO(dgesdd_) DO(dsyevd_)
#define MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define LINKED(name) name,
#define REBOUND(name) ebbi_bind_own_blas(#name, (void *)&routines.name);

static struct routines {
    FOR_EACH_ROUTINE(MEMBER)
} routines = {FOR_EACH_ROUTINE(LINKED)};

static void bind_routines(void)
{
    FOR_EACH_ROUTINE(REBOUND)
}

static const struct routines *lapack(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, bind_routines);
    return &routines;
}

int ebbi_lapack_cholesky(int n, double *a)
{
    int info = 0;
    lapack()->dpotrf_("L", &n, a, &n, &info, 1);
    for (int column = 0; column < n; column++) {
        for (int row = 0; row < column; row++)
            a[(int64_t)column * n + row] = 0;
        if (!info && isnan(a[(int64_t)column * n + column])) /* which OpenBLAS lets pass */
            info = column + 1;
    }
    return info;
}

int ebbi_lapack_lu(int n, double *a, int *pivots)
{
    int info = 0;
    lapack()->dgetrf_(&n, &n, a, &n, pivots, &info);
    return info;
}

int ebbi_lapack_solve_lu(int n, int columns, const double *factors, const int *pivots, double *b)
{
    int info = 0;
    lapack()->dgetrs_("N", &n, &columns, factors, &n, pivots, b, &n, &info, 1);
    return info;
}

int ebbi_lapack_solve_triangle(int n, int columns, const double *a, double *b, bool upper,
                               bool unit)
{
    lapack()->dtrsm_("L", upper ? "U" : "L", "N", unit ? "U" : "N", &n, &columns, &(double){1}, a,
                     &n, b, &n, 1, 1, 1, 1);
    return 0;
}

/* LAPACK answers a count of -1 with the best one. */
static const int query = -1;

static int note_counts(struct workspace *work, double reals, int integers)
{
    *work = (struct workspace){.real_count = (int)fmin(fmax(reals, 1), INT32_MAX),
                               .integer_count = integers};
    return 0;
}

int ebbi_lapack_qr(int m, int n, int width, double *q, double *r, double *scales,
                   struct workspace *work)
{
    int info = 0;
    if (!work->reals) {
        double counts[2] = {0};
        lapack()->dgeqrf_(&m, &n, q, &m, scales, &counts[0], &query, &info);
        lapack()->dorgqr_(&m, &width, &n, q, &m, scales, &counts[1], &query, &info);
        return note_counts(work, fmax(fmax(counts[0], counts[1]), width), 0);
    }
    lapack()->dgeqrf_(&m, &n, q, &m, scales, work->reals, &work->real_count, &info);
    for (int64_t column = 0; column < n; column++)
        for (int64_t row = 0; row < width; row++)
            r[column * width + row] = row <= column ? q[column * m + row] : 0;
    lapack()->dorgqr_(&m, &width, &n, q, &m, scales, work->reals, &work->real_count, &info);
    return info;
}

int ebbi_lapack_svd(int m, int n, bool full, double *a, double *u, double *s, double *vh,
                    struct workspace *work)
{
    const int least = m < n ? m : n, vh_rows = full ? n : least;
    int info = 0, unused = 0;
    double count = 0;
    lapack()->dgesdd_(full ? "A" : "S", &m, &n, a, &m, s, u, &m, vh, &vh_rows,
                      work->reals ? work->reals : &count, work->reals ? &work->real_count : &query,
                      work->reals ? work->integers : &unused, &info, 1);
    return work->reals ? info : note_counts(work, count, 8 * least);
}

int ebbi_lapack_eigh(int n, bool upper, double *a, double *values, struct workspace *work)
{
    int info = 0, integers = 0;
    double count = 0;
    lapack()->dsyevd_("V", upper ? "U" : "L", &n, a, &n, values, work->reals ? work->reals : &count,
                      work->reals ? &work->real_count : &query,
                      work->reals ? work->integers : &integers,
                      work->reals ? &work->integer_count : &query, &info, 1, 1);
    return work->reals ? info : note_counts(work, count, integers);
}
