/* LAPACK through its Fortran interface, which needs no header: every argument is a pointer, and the
 * length of each character argument follows at the end. The smallest matrices take the textbook
 * loops here, since a call of OpenBLAS would cost more than their arithmetic. */
#include "ops/kernels/lapack.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

#include "ops/kernels/gemm/blas.h"

typedef const int *size;
typedef const char *option;

void dpotrf_(option, size, double *, size, int *, size_t);
void dgetrf_(size, size, double *, size, int *, int *);
void dtrsm_(option, option, option, option, size, size, const double *, const double *, size,
            double *, size, size_t, size_t, size_t, size_t);
void dgeqrf_(size, size, double *, size, double *, double *, size, int *);
void dorgqr_(size, size, size, double *, size, const double *, double *, size, int *);
void dgesdd_(option, size, size, double *, size, double *, double *, size, double *, size, double *,
             size, int *, int *, size_t);
void sgesdd_(option, size, size, float *, size, float *, float *, size, float *, size, float *,
             size, int *, int *, size_t);
void dsyevd_(option, option, size, double *, size, double *, double *, size, int *, size, int *,
             size_t, size_t);

#define FOR_EACH_ROUTINE(DO) \
    DO(dpotrf_) DO(dgetrf_) DO(dtrsm_) DO(dgeqrf_) DO(dorgqr_) DO(dgesdd_) DO(sgesdd_) DO(dsyevd_)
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

enum { SMALL_ORDER = 8 };

static void swap(double *one, double *other)
{
    const double kept = *one;
    *one = *other;
    *other = kept;
}

static int small_cholesky(int64_t n, double *a)
{
    for (int64_t step = 0; step < n; step++) {
        double *column = a + step * n;
        for (int64_t before = 0; before < step; before++)
            for (int64_t row = step; row < n; row++)
                column[row] -= a[before * n + row] * a[before * n + step];
        if (!(column[step] > 0))
            return (int)step + 1;
        column[step] = sqrt(column[step]);
        for (int64_t row = step + 1; row < n; row++)
            column[row] /= column[step];
    }
    return 0;
}

/* Gaussian elimination with partial pivoting. As LAPACK does, it goes on past a zero pivot. */
static int small_lu(int64_t n, double *a, int *pivots)
{
    int info = 0;
    for (int64_t step = 0; step < n; step++) {
        double *column = a + step * n;
        int64_t best = step;
        for (int64_t row = step + 1; row < n; row++)
            best = fabs(column[row]) > fabs(column[best]) ? row : best;
        pivots[step] = (int)best + 1;
        for (int64_t each = 0; each < n; each++)
            swap(a + each * n + step, a + each * n + best);
        info = !info && column[step] == 0 ? (int)step + 1 : info;
        for (int64_t row = step + 1; row < n; row++) {
            column[row] /= column[step] == 0 ? 1 : column[step];
            for (int64_t later = step + 1; later < n; later++)
                a[later * n + row] -= column[row] * a[later * n + step];
        }
    }
    return info;
}

/* Substitution. The columns are the inner loop, so that their divisions overlap. */
static void small_solve(int64_t n, int64_t columns, const double *a, double *b, bool upper,
                        bool unit)
{
    for (int64_t step = 0; step < n; step++) {
        const int64_t row = upper ? n - 1 - step : step, first = upper ? row + 1 : 0;
        for (double *x = b; x < b + columns * n; x += n) {
            double rest = x[row];
            for (int64_t known = first; known < first + step; known++)
                rest -= a[known * n + row] * x[known];
            x[row] = unit ? rest : rest / a[row * (n + 1)];
        }
    }
}

int ebbi_lapack_cholesky(int n, double *a)
{
    int info = 0;
    if (n <= SMALL_ORDER)
        info = small_cholesky(n, a);
    else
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
    if (n <= SMALL_ORDER)
        return small_lu(n, a, pivots);
    int info = 0;
    lapack()->dgetrf_(&n, &n, a, &n, pivots, &info);
    return info;
}

int ebbi_lapack_solve_lu(int n, int columns, const double *factors, const int *pivots, double *b)
{
    for (int64_t column = 0; column < columns; column++)
        for (int row = 0; row < n; row++)
            swap(b + column * n + row, b + column * n + pivots[row] - 1);
    ebbi_lapack_solve_triangle(n, columns, factors, b, false, true);
    return ebbi_lapack_solve_triangle(n, columns, factors, b, true, false);
}

/* The inverse is U^-1 L^-1 P. L^-1 is lower triangular, so each block of its columns takes only the
 * corner of L from there on. */
int ebbi_lapack_invert_lu(int n, const double *factors, const int *pivots, double *inverse)
{
    enum { BLOCK = 48 };
    memset(inverse, 0, (size_t)n * (size_t)n * sizeof *inverse);
    for (int64_t row = 0; row < n; row++)
        inverse[row * (n + 1)] = 1;
    for (int first = 0; n > SMALL_ORDER && first < n; first += BLOCK) {
        const int rows = n - first, columns = rows < BLOCK ? rows : BLOCK;
        const int64_t corner = (int64_t)first * (n + 1);
        lapack()->dtrsm_("L", "L", "N", "U", &rows, &columns, &(double){1}, factors + corner, &n,
                         inverse + corner, &n, 1, 1, 1, 1);
    }
    if (n <= SMALL_ORDER)
        small_solve(n, n, factors, inverse, false, true);
    ebbi_lapack_solve_triangle(n, n, factors, inverse, true, false);
    for (int64_t column = n; column-- > 0;)
        for (int64_t row = 0; row < n; row++)
            swap(inverse + column * n + row, inverse + (pivots[column] - 1L) * n + row);
    return 0;
}

int ebbi_lapack_solve_triangle(int n, int columns, const double *a, double *b, bool upper,
                               bool unit)
{
    if (n <= SMALL_ORDER && columns <= 4 * SMALL_ORDER)
        small_solve(n, columns, a, b, upper, unit);
    else
        lapack()->dtrsm_("L", upper ? "U" : "L", "N", unit ? "U" : "N", &n, &columns, &(double){1},
                         a, &n, b, &n, 1, 1, 1, 1);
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

int ebbi_lapack_qr_room(int m, int n, int width, struct workspace *work)
{
    int info = 0;
    double counts[2] = {0}, unused = 0;
    lapack()->dgeqrf_(&m, &n, &unused, &m, &unused, &counts[0], &query, &info);
    lapack()->dorgqr_(&m, &width, &n, &unused, &m, &unused, &counts[1], &query, &info);
    return note_counts(work, fmax(fmax(counts[0], counts[1]), width), 0);
}

int ebbi_lapack_qr(int m, int n, double *q, double *scales, struct workspace *work)
{
    int info = 0;
    lapack()->dgeqrf_(&m, &n, q, &m, scales, work->reals, &work->real_count, &info);
    return info;
}

int ebbi_lapack_form_q(int m, int n, int width, double *q, const double *scales,
                       struct workspace *work)
{
    int info = 0;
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

int ebbi_lapack_single_svd(int m, int n, bool full, float *a, float *u, float *s, float *vh,
                           struct workspace *work)
{
    const int least = m < n ? m : n, vh_rows = full ? n : least;
    const int room = work->reals ? 2 * work->real_count : query;
    int info = 0, unused = 0;
    float count = 0; /* which may be rounded down */
    lapack()->sgesdd_(full ? "A" : "S", &m, &n, a, &m, s, u, &m, vh, &vh_rows,
                      work->reals ? (float *)work->reals : &count, &room,
                      work->reals ? work->integers : &unused, &info, 1);
    return work->reals ? info
                       : note_counts(work, fmin(count * 0.500001 + 1, 0x1p30 - 1), 8 * least);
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
