/* The inverse error function, and the gamma function's relatives. */
#include "ops/kernels/special.h"

#include <float.h>
#include <math.h>

/* Halley's method, from Winitzki's approximation, which has three digits. Near 1 the residual comes
 * from erfc, since erf has no digits left there. */
double ebbi_erfinv(double y)
{
    const double size = fabs(y), shape = 0.147;
    if (!(size < 1))
        return size == 1 ? y * INFINITY : NAN;
    double logarithm = log1p(-size) + log1p(size), middle = 2 / (M_PI * shape) + logarithm / 2;
    double x =
        size < 1e-3 ? size / M_2_SQRTPI : sqrt(sqrt(middle * middle - logarithm / shape) - middle);
    for (int round = 0; round < 3; round++) {
        double residual = size < 0.5 ? erf(x) - size : (1 - size) - erfc(x);
        double step = residual / (M_2_SQRTPI * exp(-x * x));
        x -= step / (1 + x * step);
    }
    return copysign(x, y);
}

double ebbi_lgamma(double x)
{
    int sign = 0;
    return lgamma_r(x, &sign);
}

/* The asymptotic series in Bernoulli numbers, which is exact to a double from about 20 + order on.
 * Above order 0 it lacks the factor (-1)^(order + 1) order!, and so is the Hurwitz zeta function.
 */
static double asymptotic_polygamma(int order, double x)
{
    static const double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                       5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
    double power = pow(x, -order), total = (order ? power / order : -log(x)) + power / (2 * x);
    double factor = (order + 1) / 2.0;
    for (int term = 1; term <= 8; term++) {
        power /= x * x;
        total += bernoulli[term - 1] * factor * power;
        factor *= (order + 2.0 * term) * (order + 2 * term + 1) / ((2 * term + 1) * (2 * term + 2));
    }
    return total;
}

/* Derivative number `order` of pi cot(pi x). It is a polynomial in the cotangent. */
static double cotangent_derivative(int order, double x)
{
    double terms[MOST_POLYGAMMA_ORDER + 4] = {0, 1}, total = 0;
    for (int done = 0; done < order; done++) {
        double before = 0;
        for (int power = 0; power <= done + 2; power++) {
            double own = terms[power];
            terms[power] = -((power + 1) * terms[power + 1] + (power - 1) * before);
            before = own;
        }
    }
    double cotangent = 1 / tan(M_PI * (x - round(x)));
    for (int power = order + 1; power >= 0; power--)
        total = total * cotangent + terms[power];
    return total * pow(M_PI, order + 1);
}

double ebbi_polygamma(int order, double x)
{
    const double sign = order % 2 ? 1 : -1;
    if (x <= 0 && x == floor(x))
        return order ? sign * INFINITY : x == 0 ? copysign(INFINITY, -x) : NAN;
    if (x < 0) /* the reflection formula */
        return -sign * ebbi_polygamma(order, 1 - x) - cotangent_derivative(order, x);
    double total = 0;
    int shift = 0;
    for (; x + shift < 20 + order; shift++)
        total += order ? pow(x + shift, -order - 1) : 1 / (x + shift);
    return sign * tgamma(order + 1) * (total + asymptotic_polygamma(order, x + shift));
}

/* The logarithm of the gamma distribution's lower tail, or of its upper one, divided by x times the
 * density: a power series, and a continued fraction by Lentz's method. */
static double log_tail_ratio(double shape, double x, int is_upper)
{
    if (!is_upper) {
        double term = 1 / shape, total = term;
        for (int index = 1; term > total * DBL_EPSILON; index++)
            total += term *= x / (shape + index);
        return log(total);
    }
    double base = x + 1 - shape, upper = 1 / DBL_MIN, lower = 1 / base, total = lower, change = 0;
    for (int index = 1; fabs(change - 1) > 4 * DBL_EPSILON && index < 100000; index++) {
        double numerator = index * (shape - index);
        base += 2;
        lower = 1 / (base + numerator * lower);
        upper = base + numerator / upper;
        total *= change = lower * upper;
    }
    return log(total);
}

/* Newton's method for the logarithm of a tail, in log x, where it is concave. It starts from the
 * Wilson-Hilferty approximation, which for a large shape is already exact to float32's digits. */
double ebbi_gamma_quantile(double shape, double probability)
{
    if (!(shape > 0 && probability > 0 && probability < 1))
        return shape == 0 || (shape > 0 && probability == 0) ? 0 : NAN;
    const double normal = M_SQRT2 * ebbi_erfinv(2 * probability - 1), constant = ebbi_lgamma(shape);
    const double root = 1 - 1 / (9 * shape) + normal / (3 * sqrt(shape));
    if (shape > 1e4)
        return shape * root * root * root;
    double at = (log(probability) + constant + log(shape)) / shape; /* a lower bound */
    if (root > 0)
        at = fmax(at, log(shape) + 3 * log(root));
    for (int round = 0; round < 50; round++) {
        double x = exp(at), density = shape * at - x - constant;
        int is_upper = x > shape + 1;
        double ratio = log_tail_ratio(shape, x, is_upper);
        double wanted = is_upper ? log1p(-probability) : log(probability);
        double step = (is_upper ? -1 : 1) * (density + ratio - wanted) * exp(ratio);
        at -= fmax(step, -1);
        if (fabs(step) < 1e-9)
            break;
    }
    return exp(at);
}
