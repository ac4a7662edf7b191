#!/usr/bin/env bash
# Runs docs/tutorial.md, and its programs on files as people save them.
# Arguments: the source folder, the shared library, classify-table, classify-images, convert-image,
# and then the compiler with its flags.
source "$(dirname "$0")/tap.sh"
root=$(realpath "$1") shared=$(realpath "$2") table=$(realpath "$3") images=$(realpath "$4") convert=$(realpath "$5")
compiler=("${@:6}")
export EBB_THREADS=1
cd "$scratch" || exit

# The later tests use the data and the models that this one leaves.
the_pages_commands_train_and_predict() {
    mkdir -p build/examples
    ln -s "$root"/{examples,include} .
    cp -P "${shared%/*}"/libebbgrad.so{,.*[0-9]} build
    ln -s "$table" "$images" build/examples
    # shellcheck disable=SC2317 # the page's commands call it
    cc() { command "${compiler[@]}" "$@"; }
    eval "$(code_blocks sh <"$root/docs/tutorial.md" | grep -v '^./dev ' | sed 's/^cp -r /cp -rL /')" >printed
    cat printed
    awk '/^right on/ { runs++; poor += $3 < 0.85 * $5 } END { exit runs != 2 || poor }' printed
    [ "$(grep -oP '(?<=: )\w+(?= \()' printed | xargs)" = 'apple lemon plum cross disc ring' ]
    mine/table predict build/fruit.safetensors build/data/new.csv | diff - <(grep '^row' printed)
    mine/images predict build/shapes.safetensors build/data/new-ring.png | grep -F ': ring'
}

the_pages_code_is_the_programs() {
    python3 - "$root" <<'END'
import re, sys
from pathlib import Path
root = Path(sys.argv[1])
code = " ".join(word for path in root.glob("examples/tutorial/*.c") for word in path.read_text().split())
blocks = re.findall(r"```c\n(.*?)```", (root / "docs/tutorial.md").read_text(), re.DOTALL)
assert blocks
sys.exit("\n".join(block for block in blocks if " ".join(block.split()) not in code) or None)
END
}

# edited SED_SCRIPT: a small table, so edited.
edited() {
    head -61 build/data/fruit.csv | sed -E "$1"
}

# learn [COLUMNS]: trains on the table on standard input.
learn() {
    cat >table.csv
    "$table" train table.csv table.safetensors fruit "$@"
}

a_table_as_people_save_it_gives_the_same_model() {
    local script
    edited '' | learn
    mv table.safetensors clean.safetensors
    for script in '1s/^/\xef\xbb\xbf/; s/$/\r/' 's/[^,]+/" &"/g; G' 's/,/ ,\xc2\xa0/g; s/$/,,/; 5s/^/,,,\n/' \
        's/,/;/g; s/\./,/; 1s/^/sep=;\nHarvest\n/' 's/[0-9]+\.[0-9]/"&"/; s/\./,/' '1s/^/,/; 1!s/^/7,/; 20s/[a-z]/\U&/g'; do
        edited "$script" | learn
        cmp table.safetensors clean.safetensors
    done
    edited 's/,/\t/g' | iconv -t UTF-16 | learn
    cmp table.safetensors clean.safetensors
    edited '1s/width/"net\r\nwidth"/' | learn weight 'net width' colour
    edited '1s/^/note,/; 1!s/^/"a ""b"",\nc",/' | learn weight width colour
    cmp table.safetensors clean.safetensors
}

a_title_may_be_the_labels_name() {
    local script
    for script in '1s/^/Fruit\n/' '1s/^/Fruit,,,\n/' 's/,/;/g; 1s/^/Fruit\n/'; do
        edited "$script" | learn
        cmp table.safetensors clean.safetensors
    done
}

an_accent_may_be_a_combining_mark() {
    edited 's/lemon/lim\xc3\xb3n/; s/width/di\xc3\xa1metro/' | learn
    mv table.safetensors composed.safetensors
    edited '1,30s/lemon/limo\xcc\x81n/; s/lemon/lim\xc3\xb3n/; s/width/dia\xcc\x81metro/' | learn weight $'dia\xcc\x81metro' colour
    cmp table.safetensors composed.safetensors
}

a_bad_table_is_refused_with_its_cause() {
    edited '3s/^[0-9]+/12 g/' | expect_failure 1 'line 3: "12 g" in "weight" is not clearly a number' learn
    edited '3s/^[0-9]+/"1,234"/' | expect_failure 1 'line 3: "1,234" in "weight"' learn
    edited 's/,/;/g; s/\.[0-9]/,500/' | expect_failure 1 ',500" in "width" is not clearly' learn
    edited '4s/\./,/; s/$/\r/' | expect_failure 1 'line 4: it has 5 cells' learn
    edited '4s/,[a-z]+$//' | expect_failure 1 'line 4: it has 3 cells' learn
    edited '5s/[a-z]+$//' | expect_failure 1 'line 5: "fruit" is missing' learn
    edited '5s/$/s/' | expect_failure 1 'only in line 5' learn
    edited 's/apple/1/; s/lemon/2/; 30,61s/2$/2.0/' | expect_failure 1 '"2" and "2.0" are one number' learn
    edited '6s/,/",/' | expect_failure 1 'line 6: a quote' learn
    edited '7s/$/\xe9/' | expect_failure 1 'not Unicode text' learn
    edited 1d | expect_failure 1 'no header row with a column "fruit"' learn
    edited '1s/width/Weight/' | expect_failure 1 'two columns' learn
    edited '1s/^/name,/; 1!s/^([^,]+),([^,]+)/n\1\2,&/' | expect_failure 1 '"name" has too many different texts' learn
    edited '' | expect_failure 1 'cannot be an input too' learn fruit
    expect_failure 1 'must end in .safetensors' "$table" train clean.safetensors table.csv fruit
}

prediction_finds_columns_by_name_and_fills_gaps() {
    local predict=("$table" predict build/fruit.safetensors rows.csv)
    awk -F, -v OFS=';' '{ print toupper($3), "id", $2, $1 }' build/data/new.csv >rows.csv
    "${predict[@]}" | diff - <(grep '^row' printed)
    printf 'weight,width,colour\n175,,NA\n60,?,purple\n' >rows.csv
    "${predict[@]}" 2>notes | cut -d' ' -f3 | xargs | grep -x 'apple plum'
    grep 'missing cells.*: 3$' notes
    printf 'weight,width,colour\n175,7,blue\n' >rows.csv
    expect_failure 1 'line 2: "colour" was never "blue"' "${predict[@]}"
    printf 'weight,width,colour\n-,-,\n175,7,red\n' >rows.csv
    expect_failure 1 'line 2: every input is missing' "${predict[@]}"
    echo $'weight,width\n175,7' >rows.csv
    expect_failure 1 'no column "colour"' "${predict[@]}"
    expect_failure 1 'not a model that this program saved' "$table" predict build/shapes.safetensors rows.csv
}

a_column_that_was_constant_in_training_is_ignored() {
    edited '1s/^/depth,/; 1!s/^/0.1,/' | learn
    printf 'depth,weight,width,colour\n0.1,60,5,red\n900,60,5,red\n' >rows.csv
    "$table" predict table.safetensors rows.csv | cut -d: -f2 | uniq -c | grep '2  plum'
}

# draw FOLDER: four grey images with a dark corner, three times each, in a class for each corner.
draw() {
    python3 - "$1" <<'END'
import sys
from pathlib import Path
sys.dont_write_bytecode = True
sys.path.insert(0, "examples/tutorial")
from sample_data import write_png
for name, (top, left) in {"nw": (1, 1), "ne": (1, 0), "sw": (0, 1), "se": (0, 0)}.items():
    for side in 16, 32, 40:
        dark = lambda row, column: (row < side / 2) == top and (column < side / 2) == left
        rows = [bytes(255 - 255 * dark(row, at // 3) for at in range(3 * side)) for row in range(side)]
        write_png(Path(sys.argv[1], name, f"{side}.png"), rows)
END
}

a_folder_as_people_keep_it_gives_the_same_model() {
    draw clean
    draw messy
    mkdir -p messy/{empty,__MACOSX/nw,se/more}
    "$convert" clean/nw/16.png messy/nw/16.png png 1
    "$convert" clean/nw/32.png messy/nw/32.png png 2
    "$convert" clean/nw/40.png messy/nw/40.png png 4
    "$convert" clean/ne/16.png messy/ne/16.png bmp 3
    mv messy/sw/16.{png,PNG}
    mv messy/sw/32{.png,}
    mv messy/se/40.png messy/se/more
    echo text | tee messy/{README,nw/Thumbs.db,nw/._16.png,__MACOSX/nw/16.png}
    "$images" train clean clean.safetensors
    "$images" train messy messy.safetensors 2>notes
    cmp clean.safetensors messy.safetensors
    grep 'skipped messy/nw/Thumbs.db' notes
}

# The stored corner is north-east, and EXIF's eight orientations each move it.
a_photograph_is_turned_upright() {
    local code kind
    "$convert" clean/ne/32.png stored.jpg jpg 3
    for code in 1 2 3 4 5 6 7 8; do
        {
            printf '\xff\xd8\xff\xe1\0\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0%b\0\0\0\0\0\0' "\\x0$code"
            tail -c +3 stored.jpg
        } >"turned-$code.JPG"
        {
            head -c 33 clean/ne/32.png
            printf '\0\0\0\x1aeXIfMM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0%b\0\0\0\0\0\0CRC.' "\\x0$code"
            tail -c +34 clean/ne/32.png
        } >"turned-$code.png"
    done
    for kind in JPG png; do
        "$images" predict clean.safetensors turned-?."$kind" | cut -d' ' -f2 | xargs | tee corners
        grep -x 'ne nw sw se sw se ne nw' corners
    done
}

a_bad_folder_is_refused_with_its_cause() {
    expect_failure 1 'a folder of images for each class' "$images" train clean/nw model.safetensors
    expect_failure 1 'nowhere: No such file' "$images" train nowhere model.safetensors
    head -c 50 clean/nw/16.png >messy/nw/cut.png
    expect_failure 1 'messy/nw/cut.png does not open' "$images" train messy model.safetensors
    mv messy/nw/{cut.png,phone.HEIC}
    expect_failure 1 'messy/nw/phone.HEIC does not open' "$images" train messy model.safetensors
    head -c 400 messy/ne/16.png >cut.bmp
    expect_failure 1 'cut short' "$images" predict clean.safetensors cut.bmp
    printf 'P5 1 1 15\n\x0f' >white.pgm
    expect_failure 1 'white.pgm does not open' "$images" predict clean.safetensors white.pgm
}

run_tests the_pages_commands_train_and_predict the_pages_code_is_the_programs \
    a_table_as_people_save_it_gives_the_same_model a_bad_table_is_refused_with_its_cause \
    a_title_may_be_the_labels_name an_accent_may_be_a_combining_mark \
    prediction_finds_columns_by_name_and_fills_gaps a_column_that_was_constant_in_training_is_ignored \
    a_folder_as_people_keep_it_gives_the_same_model a_photograph_is_turned_upright a_bad_folder_is_refused_with_its_cause
