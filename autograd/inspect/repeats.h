/* Finding the repeated blocks of a graph, as tandem repeats in the sequence of its ops. That serves
 * a stack of layers, an unrolled loop and a model with no modules alike. */
#ifndef AUTOGRAD_INSPECT_REPEATS_H
#define AUTOGRAD_INSPECT_REPEATS_H

#include "autograd/graph/node.h"

/* A grad node that is no leaf, in the order of recording. */
struct step {
    struct node *node;
    uint64_t signature; /* a hash of its op's name and of its path without the numbers */
    size_t box;         /* the step that is drawn for this one: itself, or the first of its fold */
    size_t period, repeats; /* in the first step of a fold, which has period * repeats steps */
    int originals; /* how many blocks start here that a fold repeats, and that end where it starts
                    */
    bool begins_block; /* a number in its path differs from the last step's */
};

/* Fills in all but the nodes. The first copy of a block stays, and its repeats become one fold. */
void ebbi_fold_repeats(const ebb_context *context, struct step *steps, size_t count);

#endif
