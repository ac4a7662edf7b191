/* Learning-rate schedules: linear warm-up, cosine annealing and step decay. */
#include <math.h>

#include "train/optim/optimizer.h"

double ebb_schedule_factor(ebb_schedule schedule, int64_t step)
{
    if (step < schedule.warmup_steps)
        return ((double)step + 1) / (double)schedule.warmup_steps;
    double since = (double)step - (double)schedule.warmup_steps, factor = 1;
    if (schedule.cosine_steps > 0) {
        double wave = (1 + cos(M_PI * fmin(since / (double)schedule.cosine_steps, 1))) / 2;
        factor = schedule.final_factor + (1 - schedule.final_factor) * wave;
    }
    if (schedule.step_size > 0)
        factor *= pow(ebb_real_or(schedule.gamma, 0.1), floor(since / (double)schedule.step_size));
    return factor;
}

ebb_status ebb_set_schedule(ebb_optimizer *optimizer, ebb_schedule schedule)
{
    if (!optimizer)
        return EBB_ERROR_ARGUMENT;
    if (schedule.warmup_steps < 0 || schedule.cosine_steps < 0 || schedule.step_size < 0 ||
        !(schedule.final_factor >= 0 && schedule.gamma.value >= 0) ||
        isinf(schedule.final_factor + schedule.gamma.value))
        ebb_fail(optimizer->context, EBB_ERROR_ARGUMENT, "set_schedule", "schedule",
                 "its numbers must be finite, and none negative");
    ebbi_settings_changed(optimizer);
    if (!ebb_check(optimizer->context))
        optimizer->schedule = schedule;
    return ebb_check(optimizer->context);
}
