/* Reading the settings and states that an update op's descriptor declares. */
#ifndef TRAIN_OPTIM_SETTINGS_H
#define TRAIN_OPTIM_SETTINGS_H

#include "ebbgrad/ebbgrad.h"

/* The index of the attribute that has this role, or -1. */
int ebbi_find_role(const ebb_op *op, ebb_setting_role role);

/* A setting as a number, whatever its attribute's type. */
double ebbi_setting_number(const ebb_op *op, const ebb_value *attributes, int attribute);

/* Whether an input is a state that a step with these attributes takes. */
bool ebbi_needs_state(const ebb_op *op, const ebb_value *attributes, int input);

/* Fails unless the value is in the attribute's range. */
void ebbi_check_range(ebb_context *context, const char *caller, const ebb_op *op, int attribute,
                      double value);

/* together.c: ebbi_needs_state for one parameter, and the state's first value, a temporary. */
bool ebbi_parameter_has_state(const ebb_op *op, const ebb_value *attributes, int input,
                              ebb_tensor parameter);
ebb_tensor ebbi_initial_state(const ebb_op *op, int input, ebb_tensor parameter);

#endif
