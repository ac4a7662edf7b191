#!/usr/bin/env bash
# Training under mpirun. A hang is a timeout.
# Arguments: the source folder, over_mpi, the Fashion-MNIST example, and the Lua module if there is one.
source "$(dirname "$0")/../../project/tap.sh"
source "$(dirname "$0")/../../../tools/mpi.sh"
root=$1 over_mpi=$2 demo=$3 lua_module=${4:-}

ranks_on_parts_of_a_batch_follow_one_rank_on_the_whole() {
    local size
    for size in 2 3; do
        run_ranks "$size" "$over_mpi" | tee "$scratch/report"
        [ "$(grep -c "of $size follows one rank" "$scratch/report")" -eq "$size" ]
    done
}

a_sum_moves_on_while_the_ranks_compute() {
    [ "$(run_ranks 2 "$over_mpi" background | grep -c 'the sum is 2')" -eq 2 ]
}

an_application_can_bring_its_own_communicator() {
    [ "$(run_ranks 4 "$over_mpi" pairs | grep -c 'of 2 follows one rank')" -eq 4 ]
}

a_bad_communicator_and_a_late_leave_are_errors() {
    run_ranks 2 "$over_mpi" misuse | tee "$scratch/report"
    grep 'no communicator' "$scratch/report"
    grep 'before MPI_Finalize' "$scratch/report"
}

an_error_on_one_rank_reaches_the_other() {
    expect_failure 1 '/nowhere/data.npy: No such file' run_ranks 2 "$over_mpi" fails
}

a_rank_that_dies_ends_the_other() {
    expect_failure 137 'signal 9' run_ranks 2 "$over_mpi" dies
}

the_demo_trains_on_two_ranks_under_a_budget() {
    write_blank_data "$scratch"
    run_ranks 2 "$demo" --data "$scratch" --epochs 5 --budget 16M | grep 'test accuracy 100.0%'
    expect_failure 1 'nowhere/train-images' run_ranks 2 "$demo" --data "$scratch/nowhere"
}

the_manuals_lua_trains_and_an_error_ends_both_ranks() {
    export LUA_CPATH_5_4="${lua_module%/*}/?.so"
    code_blocks lua <"$root/docs/distributed.md" >"$scratch/train.lua"
    run_ranks 2 lua5.4 "$scratch/train.lua" | grep -E '^mean loss\s+0\.0'
    expect_failure 1 'rank 1 failed: lua: (command line):3: no data' run_ranks 2 lua5.4 -e '
        local world <close> = require("ebbgrad").distributed.join()
        if world:rank() == 1 then error("no data") end
        print(pcall(world.barrier, world)); io.stdout:flush()'
}

run_tests ranks_on_parts_of_a_batch_follow_one_rank_on_the_whole an_application_can_bring_its_own_communicator \
    a_sum_moves_on_while_the_ranks_compute an_error_on_one_rank_reaches_the_other a_rank_that_dies_ends_the_other \
    a_bad_communicator_and_a_late_leave_are_errors the_demo_trains_on_two_ranks_under_a_budget \
    ${lua_module:+the_manuals_lua_trains_and_an_error_ends_both_ranks}
