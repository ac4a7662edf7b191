#!/usr/bin/env bash
# Compiles and runs the whole programs in the manual.
# Arguments: the source folder, the shared library, and then the compiler with its flags.
source "$(dirname "$0")/tap.sh"
root=$1 library_folder=$(dirname "$(realpath "$2")")
compiler=("${@:3}")
has_files=$(readelf -d "$2" | grep jansson)

# run_program PAGE [MAIN]: the C code on that page, and then the body of a main if it has none.
run_program() {
    {
        echo '#include <ebbgrad/ebbgrad.h>'
        code_blocks c <"$root/$1"
        [ $# -eq 1 ] || echo "int main(void) { ebb_context *context = ebb_context_create(); $2
            puts(ebb_error_message(context)); int status = ebb_check(context); ebb_context_free(context); return status; }"
    } >"$scratch/main.c"
    "${compiler[@]}" -std=c11 -Wall -Werror "$scratch/main.c" -I"$root/include" -L"$library_folder" \
        -lebbgrad -Wl,-rpath,"$library_folder" -o "$scratch/main"
    (cd "$scratch" && ./main)
}

the_readme_program_trains() {
    run_program README.md | tee "$scratch/losses"
    awk 'NR == 1 { first = $NF } END { exit !(NR > 2 && $NF > 0 && $NF < first / 10) }' "$scratch/losses"
}

the_custom_op_has_the_gradient_that_its_page_shows() {
    run_program docs/custom-ops.md | tee "$scratch/gradient"
    grep -F 'tensor([2., 4., 6.]' "$scratch/gradient"
}

the_c_pages_functions_run() {
    run_program docs/c-api.md '
        ebb_tensor w = ebb_borrow(ebb_eye(context, 2, 2, EBB_FLOAT32));
        ebb_print(right(residual(&(struct block){w, EBB_NONE, w}, ebb_clone(w))), stdout);' | grep -F 2.964
}

the_training_pages_functions_run() {
    run_program docs/training.md '
        ebb_module *model = make_block(context), *attention = ebb_nn_attention(context, 64, 2);
        ebb_tensor x = ebb_borrow(ebb_randn(context, EBB_SHAPE(3200, 64), EBB_FLOAT32));
        ebb_tensor y = ebb_borrow(ebb_mul_scalar(x, 2));
        fine_tune(context, model, x, y);
        printf("loss %f\n", ebb_item(ebb_mse_loss(ebb_forward(model, x), y)));
        attend(attention, ebb_narrow(x, 0, 0, 3), ebb_arange(context, 0, 3, 1, EBB_INT64));
        ebb_module_free(attention);
        ebb_module_free(model);' | grep '^loss 0\.[0-8]'
    [ -s "$scratch/adapter.safetensors" ]
}

# Or it begins a name, as ebb_nn_ does.
each_c_name_in_the_manual_exists() {
    local name
    cat "$root"/README.md "$root"/docs/*.md | grep -oP '\b(ebb|EBB)_\w+' | sort -u | while read -r name; do
        grep -rqF "$name" "$root"/{include,models/ebbgrad_models.h,hosts/lua/ebbgrad_lua.h,train/distributed/mpi,runtime/limits.c} || echo "$name"
    done | expect_nothing
}

each_link_leads_to_a_page_and_a_heading() {
    local page file anchor
    for page in "$root"/README.md "$root"/docs/*.md "$root"/docs/reference/README.md; do
        { sed '/^`\{3\}/,//d' "$page" | grep -oP '\]\(\K[^):]+(?=\))' || true; } | while IFS='#' read -r file anchor; do
            file=${page%/*}/${file:-${page##*/}}
            [ -f "$file" ] || echo "$page: $file"
            [ -z "$anchor" ] || sed -n 's/^#\+ //p' "$file" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-' |
                grep -x "$anchor" >/dev/null || echo "$page: $anchor"
        done
    done | expect_nothing
}

run_tests the_readme_program_trains the_custom_op_has_the_gradient_that_its_page_shows the_c_pages_functions_run \
    ${has_files:+the_training_pages_functions_run} each_c_name_in_the_manual_exists each_link_leads_to_a_page_and_a_heading
