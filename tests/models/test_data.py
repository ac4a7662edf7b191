"""Data files: what counts in them, the forms in which people save them, and their faults."""

import gzip
import json

import pytest
import tiny

from ebbgrad.models import LanguageModel

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Où?"},
    {"role": "assistant", "content": "There."},
    {"role": "user", "content": "When?"},
    {"role": "assistant", "content": "Now"},
]
ROWS = [{"text": 'a "b" {c}\\'}, {"prompt": "In:", "completion": " the\nend"}, {"messages": CHAT}]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]
CLEAN = "\n".join(LINES) + "\n"


@pytest.fixture
def evaluate(model, tmp_path):
    def run(content, name="data", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return LanguageModel(model).evaluate(tmp_path / name, **options)

    return run


def test_the_loss_is_the_mean_over_texts_completions_and_assistants_turns(model, evaluate):
    lm = LanguageModel(model)
    encode = lm.tokenizer.encode
    text, prompt, completion = (
        [*encode(ROWS[0]["text"]), 2],
        encode("In:"),
        [*encode(" the\nend"), 2],
    )
    examples = [
        (text, text),
        (prompt + completion, [-100] * len(prompt) + completion),
        (lm.tokenizer.encode_chat(CHAT), lm.tokenizer.label_chat(CHAT)),
    ]
    counts = [sum(label >= 0 for label in labels[1:]) for _, labels in examples]
    total = sum(
        lm.loss(*example).item() * count for example, count in zip(examples, counts, strict=True)
    )
    assert evaluate(CLEAN) == (pytest.approx(total / sum(counts)), sum(counts))


def test_a_turn_can_be_left_out_in_either_way(evaluate):
    weighted = [CHAT[0], CHAT[1], CHAT[2] | {"weight": 0}, *CHAT[3:]]
    result = evaluate(json.dumps({"messages": weighted}))
    assert result == evaluate(json.dumps({"prompt": CHAT[:4], "completion": CHAT[4:]}))
    assert result.tokens == len("Now") + 1


def test_special_tokens_stay_text_unless_asked(evaluate):
    row = json.dumps({"prompt": "a", "completion": "b<|im_end|>"})
    assert (evaluate(row).tokens, evaluate(row, special=True).tokens) == (12, 2)


EXTRA = ', "id": 18446744073709551615, "x": NaN, "y": -Infinity, "z": [{"a": "}"}], "tools": null}'
FORMS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "joined files": "".join(f"\ufeff{line}\n" for line in LINES),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank lines": "\n \n" + "\n\t\n".join(LINES),
    "array": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=2),
    "indented rows": "".join(json.dumps(row, indent=1) for row in ROWS),
    "extra keys": "\n".join(line[:-1] + EXTRA for line in LINES),
    "half an emoji": "\n".join(line[:-1] + ', "x": "\\ud83d\\ude89 \\ud83d"}' for line in LINES),
    "null columns": json.dumps(
        [dict.fromkeys(("text", "prompt", "completion", "messages")) | row for row in ROWS]
    ),
    "gzip": gzip.compress(("\ufeff" + CLEAN).encode()),
    "two gzip members": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_rows_as_people_save_them_give_the_same(evaluate, form):
    assert evaluate(FORMS[form]) == evaluate(CLEAN)


def test_text_as_people_save_it_gives_the_same(evaluate):
    text = "[1] {The} tide\n\n" * 3 + "x" * 65486 + "\n" + "é." * 10  # a CRLF straddles two reads
    clean = evaluate(text)
    assert (
        clean
        == evaluate("\ufeff" + text.replace("\n", "\r\n"))
        == evaluate(gzip.compress(text.encode()))
    )


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ('{"text": "a"', "row"),
        ('{"text": "a}', "row"),
        ("{'text': 'a'}", "row"),
        ("plain words", "must be a JSON object"),
        ('{"text": 5}', '"text" must be a text'),
        ('{"prompt": "a"}', 'no "completion"'),
        ('{"prompt": "a", "completion": 1}', "must both be texts"),
        ('{"instruction": "a", "output": "b"}', '"text", or "prompt"'),
        ('{"messages": "a"}', "list of messages"),
        ('{"messages": []}', "no messages"),
        ('{"messages": [{"from": "human", "value": "a"}]}', 'message 1 must have a "role"'),
        ('{"messages": [{"role": "human", "content": "a"}]}', "human"),
        ('{"messages": [{"role": "assistant", "content": "", "tool_calls": [1]}]}', "tool calls"),
        ('{"messages": [{"role": "user", "content": "a", "weight": 0.5}]}', "weight"),
        ('{"text": "\udce9"}', "row"),
    ],
)
def test_a_bad_row_is_named_by_its_line(evaluate, line, phrase):
    content = f"{CLEAN}\r\n{line}\n{CLEAN}".encode(errors="surrogateescape")
    with pytest.raises(ValueError, match=f"line 5: .*{phrase}"):
        evaluate(content)


@pytest.mark.parametrize(
    ("content", "name", "phrase"),
    [
        ("", "data", "no token"),
        (json.dumps({"messages": CHAT[:2]}), "data", "assistant's turn"),
        (json.dumps(ROWS)[:-1], "data", "is cut"),
        (gzip.compress(CLEAN.encode())[:-9], "data", "cut or corrupt"),
        (CLEAN.encode("utf-16"), "data.jsonl", "line 1.*not UTF-8"),
        (CLEAN.encode("utf-16-le"), "data", "line 1.*not UTF-8"),
        ("a\nb\ncafé au lait".encode("latin-1"), "data", "line 3.*not UTF-8"),
        ("prompt,completion\na,b\n", "data.CSV", "JSON Lines"),
        ("a" * (2 << 20), "data", "no break"),
        ('{"text": "' + "a" * (17 << 20), "data", "over 16 MiB"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_used_is_named(evaluate, content, name, phrase):
    with pytest.raises((ValueError, NotImplementedError, OverflowError), match=phrase):
        evaluate(content, name)


def test_long_rows_are_cut_and_counted_before_training(ebb, model, write_rows, tmp_path):
    data = write_rows([{"text": "ab"}, {"text": "x" * 30}, {"prompt": "y" * 30, "completion": "z"}])
    result = ebb.run("finetune", model, data, "-o", tmp_path / "out", "--context", 8)
    assert (
        "2 rows exceed the context of 8" in result.stderr.split("[")[0]
        and "1 row has no token" in result.stderr
    )
    with pytest.warns(match="2 rows exceed"), pytest.warns(match="1 rows have no token"):
        assert LanguageModel(model).evaluate(data, context=8).tokens == 2 + 7


def test_a_very_long_row_is_tokenized_only_as_far_as_it_counts(ebb, model, write_rows):
    short, long = (write_rows([{"text": tiny.TEXT * count}], str(count)) for count in (10, 100_000))
    assert ebb("evaluate", model, long, "--budget", "80M") == ebb("evaluate", model, short)


@pytest.mark.parametrize(
    "row", [tiny.TEXT * 4, json.dumps({"text": tiny.TEXT * 4})], ids=["text", "rows"]
)
def test_memory_does_not_grow_with_the_file(ebb, model, tmp_path, row):
    def peak(count):
        (tmp_path / "data").write_text(f"{row}\n" * count)
        result = ebb.run(
            "finetune", model, tmp_path / "data", "-o", tmp_path / str(count), "--steps", 1
        )
        return int(result.stderr.split(" MiB")[0].split()[-1])

    assert peak(30_000) <= peak(1000) + 3  # 10 MB of text
