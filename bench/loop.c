/* Whether Lua's collector undoes early release: one loop of large temporaries, in C and in Lua. */
#include <ebbgrad/ebbgrad.h>
#include <stdlib.h>

#include "child.h"

enum { SIDE = 1024, PASSES = 1500, ROUNDS = 5 };
enum { IN_C, IN_LUA, HOSTS };

static _Noreturn void run_loop(int host)
{
    struct number_text side = as_text(SIDE), passes = as_text(PASSES);
    if (host == IN_LUA)
        run_script(lua_interpreter(), "loop.lua", (const char *[]){side.text, passes.text, NULL});
    ebb_context *context = ebb_context_create();
    ebb_tensor x = ebb_keep(ebb_ones(context, EBB_SHAPE(SIDE, SIDE), EBB_FLOAT32));
    for (int pass = 0; pass < PASSES; pass++)
        ebb_free(ebb_mul(ebb_add(x, x), x));
    exit(ebb_check(context) != EBB_OK);
}

int main(void)
{
    double times[HOSTS][ROUNDS], ratios[ROUNDS], resident[HOSTS] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        for (int host = 0; host < HOSTS; host++) {
            double start = seconds();
            struct child child;
            if (start_child(&child))
                run_loop(host);
            double mebibytes = (double)finish_child(&child) / (1 << 20);
            if (mebibytes == 0)
                return 1;
            times[host][round] = seconds() - start;
            resident[host] = mebibytes > resident[host] ? mebibytes : resident[host];
        }
        ratios[round] = times[IN_LUA][round] / times[IN_C][round];
    }
    printf("%d passes of y = (x + x) * x on %dx%d, medians of %d rounds\n", PASSES, SIDE, SIDE,
           ROUNDS);
    for (int host = 0; host < HOSTS; host++)
        printf("%-4s %6.2f s %6.1f MiB RSS\n", host == IN_C ? "C" : "Lua",
               median(times[host], ROUNDS), resident[host]);
    printf("Lua takes %.2f times as long\n", median(ratios, ROUNDS));
    return 0;
}
