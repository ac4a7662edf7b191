/* The loss curve as SVG. Coordinates are written as integers, which no locale changes. */
#include "models/tuning/tuning.h"

enum { LEFT = 60, RIGHT = 700, TOP = 40, BOTTOM = 360, MOST_POINTS = 320 };

struct axes {
    int64_t steps;
    double top; /* the loss at the top; the bottom is 0 */
};

static long x_of(struct axes axes, double step)
{
    return lround(LEFT + (RIGHT - LEFT) * step / (double)axes.steps);
}

static long y_of(struct axes axes, double loss)
{
    return lround(BOTTOM - (BOTTOM - TOP) * loss / axes.top);
}

/* 1, 2 or 5 times a power of ten, of which at most 8 cover the range. */
static int64_t tick_for(double range)
{
    int64_t tick = 1;
    for (int turn = 0; range > 8 * (double)tick; turn++)
        tick = turn % 3 == 1 ? tick / 2 * 5 : tick * 2;
    return tick;
}

/* The mean of one kind of loss over a run of steps, and of those steps' numbers. NaN if none has
 * it. */
static double mean_loss(const struct losses *history, int64_t first, int64_t end, bool validation,
                        double *step)
{
    double sum = 0, steps = 0, count = 0;
    for (int64_t at = first; at < end; at++) {
        const double loss = validation ? history[at].validation : history[at].training;
        if (!(loss >= 0 && loss < 1e12))
            continue;
        sum += loss;
        steps += (double)at + 1;
        count++;
    }
    *step = count > 0 ? steps / count : 0;
    return count > 0 ? sum / count : NAN;
}

static void draw_axes(struct axes axes, int64_t hundredths, struct buffer *svg)
{
    for (int64_t at = 0; at <= llround(axes.top * 100); at += hundredths) {
        const long y = y_of(axes, (double)at / 100);
        ebbm_print(
            svg,
            "<path d='M%d %ldH%d' stroke='#ddd'/><text x='%d' y='%ld' text-anchor='end'>%" PRId64
            ".%02d</text>\n",
            LEFT, y, RIGHT, LEFT - 8, y + 4, at / 100, (int)(at % 100));
    }
    for (int64_t step = 0; step <= axes.steps; step += tick_for((double)axes.steps))
        ebbm_print(svg, "<text x='%ld' y='%d' text-anchor='middle'>%" PRId64 "</text>\n",
                   x_of(axes, (double)step), BOTTOM + 18, step);
    ebbm_print(svg,
               "<text x='%d' y='%d' text-anchor='middle'>step</text>\n<text x='%d' y='%d'>loss per "
               "token</text>\n",
               (LEFT + RIGHT) / 2, BOTTOM + 40, LEFT, TOP - 16);
}

static void draw_curve(struct axes axes, const struct losses *history, int64_t stride,
                       bool validation, struct buffer *svg)
{
    const char *colour = validation ? "#d95f02" : "#1f6fb4";
    long x = 0, y = 0;
    for (int64_t first = 0; first < axes.steps; first += stride) {
        double step = 0;
        const double loss =
            mean_loss(history, first, least(first + stride, axes.steps), validation, &step);
        if (isnan(loss))
            continue;
        if (!x)
            ebbm_print(svg, "<polyline fill='none' stroke-width='1.5' stroke='%s' points='",
                       colour);
        ebbm_print(svg, "%ld,%ld ", x = x_of(axes, step), y = y_of(axes, loss));
    }
    if (x)
        ebbm_print(svg,
                   "'/>\n<circle cx='%ld' cy='%ld' r='3' fill='%s'/><text x='%d' y='%d' "
                   "text-anchor='end' fill='%s'>%s</text>\n",
                   x, y, colour, validation ? RIGHT - 70 : RIGHT, TOP - 16, colour,
                   validation ? "validation" : "training");
}

void ebbm_plot_losses(const struct losses *history, int64_t steps, struct buffer *svg)
{
    const int64_t stride = most(divide_up(steps, MOST_POINTS), 1);
    double highest = 0.01, step = 0;
    for (int64_t first = 0; first < steps; first += stride)
        for (int validation = 0; validation < 2; validation++)
            highest = fmax(highest, mean_loss(history, first, least(first + stride, steps),
                                              validation, &step));
    const int64_t hundredths = tick_for(highest * 100);
    const struct axes axes = {most(steps, 1),
                              ceil(highest * 100 / (double)hundredths) * (double)hundredths / 100};
    ebbm_print(svg, "<svg xmlns='http://www.w3.org/2000/svg' width='720' height='410' "
                    "font-family='sans-serif' font-size='13'>\n"
                    "<rect width='720' height='410' fill='white'/>\n");
    draw_axes(axes, hundredths, svg);
    for (int validation = 0; steps && validation < 2; validation++)
        draw_curve(axes, history, stride, validation, svg);
    ebbm_print(svg, "</svg>\n");
}
